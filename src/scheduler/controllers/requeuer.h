#pragma once

#include <deque>

#include "base/log.h"
#include "kube/api.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

// Has a refused pod tried again as soon as it fits. `client` must be stopped before this is destroyed.
class Requeuer {
 public:
  Requeuer(SchedulerCache& cache, kube::Client& client) : cache_(cache), client_(client) {}

  // Call it regularly, once the cache is loaded. Each call sends a few patches at most, so that a long queue
  // does not crowd out binds.
  void Tick();

 private:
  void QueueInheritedPods(Time now);
  void Requeue(const kube::Ref& pod);

  SchedulerCache& cache_;
  kube::Client& client_;
  std::deque<kube::Ref> queue_;
  std::deque<kube::Ref> inherited_queue_;  // These come after the pods that room is kept for.
  std::optional<Time> started_;
  Time next_round_;
  // Those that have been queued: the UID, and whether kube-scheduler had noted its refusal. A patch before
  // that may have come too early to requeue the pod.
  std::set<std::pair<std::string, bool>> inherited_;
  std::mutex mutex_;
  std::vector<kube::Ref> failed_;
  log::RecurringProblem trouble_{"pods are woken again"};
};

}  // namespace gpuslice::scheduler
