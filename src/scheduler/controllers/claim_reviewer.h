#pragma once

#include "scheduler/cache/cache.h"
#include "scheduler/controllers/node_directory.h"

namespace gpuslice::scheduler {

// Puts the pods that kube-scheduler finds no devices for into the backlog, so that they preempt, keep room
// and start with their gangs as any other pod does.
class ClaimReviewer {
 public:
  ClaimReviewer(SchedulerCache& cache, const NodeDirectory& nodes) : cache_(cache), nodes_(nodes) {}

  // Call it regularly, from one thread.
  void Tick();

 private:
  SchedulerCache& cache_;
  const NodeDirectory& nodes_;
  std::deque<SchedulerCache::ClaimWaiter> due_;
  Time next_round_;
  Time next_forgetting_;
};

}  // namespace gpuslice::scheduler
