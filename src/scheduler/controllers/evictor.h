#pragma once

#include "cluster/budgets.h"
#include "kube/events.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

// The API server's side of evictions, and their events. Its calls block. Use it from one thread.
class Evictor {
 public:
  Evictor(SchedulerCache& cache, kube::Client& client, Preemption mode)
      : cache_(cache), client_(client), mode_(mode) {}

  [[nodiscard]] Preemption mode() const { return mode_; }
  // An idle timeout is the wish of a pod's own namespace, and holds whatever the mode.
  [[nodiscard]] bool MayEvict(const Victims& victims) const;
  const Protection* ProtectionOf(const Pod& pod) { return budgets_.ProtectionOf(pod); }

  // These two return whether a plan is out of date, and must be made again.
  Result<bool> RefreshBudgets(Duration age);
  // It tries each eviction in a dry run.
  Result<bool> FindProtectedVictim(const Victims& victims);

  // Whether the API server, and not only our watch, still shows the pod without a node.
  bool StillWaits(const Pod& pod);

  // `whom` names the pod or the gang for which they go, of which `pod` is one. It stops at a failure.
  Result<> EvictFor(const Pod& pod, const std::string& whom, const Victims& victims);
  Result<> Evict(const Pod& victim, const std::string& reason, const std::string& message);
  void ReportWouldEvict(const Pod& pod, const Victims& victims);
  void ReportBlockers(const Pod& pod, const std::set<Protection>& blockers);
  void Post(const Pod& pod, const std::string& reason, const std::string& message,
            JsonObject annotations = {});

 private:
  SchedulerCache& cache_;
  kube::Client& client_;
  const Preemption mode_;
  const kube::EventPoster post_ = kube::PosterOn(client_);
  cluster::Budgets budgets_;
};

// How old the list of budgets may be for an eviction, and while one blocks a pod.
inline constexpr Duration kBudgetsAgeForEvicting = std::chrono::seconds(1);
inline constexpr Duration kBudgetsAgeForBlocked = std::chrono::seconds(5);

}  // namespace gpuslice::scheduler
