#pragma once

#include "base/log.h"
#include "scheduler/controllers/defragmenter.h"

namespace gpuslice::scheduler {

// Evicts idle, borrowing and less important pods for one that cannot start, and keeps their room for it.
// kube-scheduler's own preemption cannot: it does not see a card that is full while the node's total is not.
// Only an instance that kube-scheduler is calling has refused pods to act for.
class Preemptor {
 public:
  Preemptor(SchedulerCache& cache, Evictor& evictor, Defragmenter& defragmenter)
      : cache_(cache), evictor_(evictor), defragmenter_(defragmenter) {}

  // Call it regularly, from the evictor's thread, while the cache is current. It blocks on the API server.
  // Each call starts again from the most important pod and is short, so that no pod waits behind less
  // important ones.
  void Tick();

 private:
  // Returns whether the plan is out of date, and must be made again.
  Result<bool> Pursue(const SchedulerCache::Plan& plan);

  SchedulerCache& cache_;
  Evictor& evictor_;
  Defragmenter& defragmenter_;
  Time next_poll_;  // Of the budgets, for the pods that they block.
  log::RecurringProblem trouble_{"preemption works again"};
};

}  // namespace gpuslice::scheduler
