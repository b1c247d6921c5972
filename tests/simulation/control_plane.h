#pragma once

#include "scheduler/extender/extender.h"
#include "simulation/network.h"

namespace gpuslice::simulation {

// A model of kube-scheduler, with the real extender beside it. It is as lazy as kube-scheduler may be: a pod
// that was refused is tried again only when it is edited, or after five minutes, or if it lacked CPU and some
// is freed. It preempts for CPU, one core at a time. It allocates claims by first fit, and offers the
// extender no node whose cards are full of them.
class ControlPlane {
 public:
  ControlPlane(std::string name, Store& store, std::string policy, scheduler::Options options);

  [[nodiscard]] const std::string& name() const { return name_; }
  // Null while it is down.
  [[nodiscard]] scheduler::SchedulerCache* cache() { return extender_ ? &extender_->cache() : nullptr; }

  void Lead();
  void StandBy();
  [[nodiscard]] bool IsLeading() const { return feed_ != nullptr; }

  void CrashExtender(Duration length);

 private:
  struct Queued {
    PodVersion pod;
    Duration backoff = 500ms;
    Time not_before;
    bool is_parked = false;  // Else it is being tried, or is about to be.
    bool lacks_cpu = false;  // On some node.
    bool lacks_devices = false;
    bool was_refused_by_extender = false;
    std::string assumed;    // The node that it is being bound to.
    std::string nominated;  // The node on which a pod was deleted for it.
    Lifetime turn;
  };

  void StartExtender();
  void See(const PodVersion& pod, bool is_removal);
  void Requeue(Queued& queued, Duration wait);
  void Try(Queued& queued);
  void TakeFilterResult(Queued& queued, const Json& result);
  void Ask(const Queued& queued, const std::string& verb, const Json& nodes,
           const std::function<void(const Json&)>& done);
  void RequeueThoseWhoLackDevices();
  [[nodiscard]] int CoresFor(const Queued& queued, const std::string& node) const;
  [[nodiscard]] JsonObject CandidatesFor(const Queued& queued) const;  // With the victims on each.
  bool Preempt(Queued& queued, const Json& result);                    // False if a call fails.
  void RequeueThoseWhoLackCpu();
  void Bind(Queued& queued, const std::string& node);
  void BackOff(Queued& queued, const std::string& why, bool is_refused);
  // `done` gets null if the extender is down, or dies first.
  void Call(const std::string& verb, std::string body, const std::function<void(const Json&)>& done);

  const std::string name_;
  Store& store_;
  const std::string policy_;
  const scheduler::Options options_;
  std::map<std::string, Queued> queue_;
  std::unique_ptr<Feed> feed_;
  std::map<int, std::function<void(const Json&)>> calls_;
  int last_call_ = 0;
  Lifetime life_;
  std::optional<scheduler::Extender> extender_;
  Thread ticking_;
};

}  // namespace gpuslice::simulation
