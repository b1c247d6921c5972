#pragma once

#include <deque>

#include "simulation/agent_process.h"
#include "simulation/containers.h"

namespace gpuslice::simulation {

// A model of a node's kubelet, with the real agent beside it.
class Kubelet {
 public:
  struct Admitted {
    Shape shape;
    Cards cards;  // What its containers were really given.
    bool is_running = false;
    std::string device;  // The UUID of its MIG instance, if it has one.
  };

  // Kubelets before 1.34 go on listing pods that have ended.
  Kubelet(std::string node, Gibibytes cards, bool lists_ended_pods, Store& store);
  Kubelet(const Kubelet&) = delete;
  Kubelet& operator=(const Kubelet&) = delete;
  ~Kubelet();

  [[nodiscard]] const std::string& node() const { return node_; }
  [[nodiscard]] const Gibibytes& cards() const { return cards_; }
  [[nodiscard]] const std::map<std::string, Admitted>& admitted() const { return admitted_; }  // By UID.
  [[nodiscard]] Containers& containers() { return containers_; }
  [[nodiscard]] const Containers& containers() const { return containers_; }
  // Admissions and resizes.
  [[nodiscard]] std::uint64_t changes() const { return admissions_ + containers_.changes(); }
  [[nodiscard]] int boots() const { return boots_; }
  [[nodiscard]] Time last_allocate() const { return last_allocate_; }
  [[nodiscard]] const AgentProcess* agent() const { return agent_.get(); }
  // The UID of the pod that it is admitting for the first time, or "".
  [[nodiscard]] const std::string& newcomer() const { return newcomer_; }
  // `refused` hears why the agent refused the newcomer.
  void OnRefusal(std::function<void(const std::string&)> refused) { refused_ = std::move(refused); }

  void Finish(const std::string& uid);  // Its containers exit.
  void Crash(Duration length);
  void CrashAgent(Duration length);
  void Reboot(Duration length);
  void StallWatch(Duration length);

  [[nodiscard]] Result<std::vector<agent::ListedPod>> ListPods() const;
  [[nodiscard]] const agent::Checkpoint& checkpoint() const { return checkpoint_; }

 private:
  void Start();
  void Stop(Duration length);
  void StartAgent();
  void StopAgent(Duration length);
  void Register();
  void ReportOffers();
  void Handle(const PodVersion& pod, bool is_removal);
  void Admit(const ApiPod& pod);
  Result<> AllocateFor(const ApiPod& pod, std::size_t position, const std::string& resource,
                       std::int64_t count, Cards& cards);
  void End(const std::string& uid, const std::string& phase);
  void ReportPhase(const std::string& uid);
  void TendClaims();
  void Prepare(const ApiPod& pod);

  const std::string node_;
  const Gibibytes cards_;
  const bool lists_ended_pods_;
  Store& store_;
  std::function<void(const std::string&)> refused_;
  Lifetime machine_;

  // These outlive the kubelet's process.
  std::map<std::string, Admitted> admitted_;
  std::map<std::string, std::string> exited_;  // The phase by UID.
  std::set<std::string> tried_;
  std::map<std::string, kube::Ref>
      claims_in_use_;  // By the pod's UID, from the first call that prepares one.
  agent::Checkpoint checkpoint_;
  Containers containers_;
  std::uint64_t admissions_ = 0;
  int boots_ = 0;
  Time last_allocate_;

  Lifetime process_;
  bool is_up_ = false;
  bool is_registered_ = false;
  std::string newcomer_;
  std::map<std::string, PodVersion> known_;
  std::set<std::string> rejected_;
  std::map<std::string, Time> to_prepare_;  // By UID, when a pod with a claim is next tried.
  bool is_in_dra_call_ = false;
  std::deque<std::pair<PodVersion, bool>> inbox_;
  std::function<void()> wake_;
  AgentProcess::Done awaiting_reply_;
  std::unique_ptr<Feed> feed_;
  std::optional<Task> sync_loop_;
  std::unique_ptr<AgentProcess> agent_;
};

}  // namespace gpuslice::simulation
