#pragma once

#include "base/log.h"
#include "kube/events.h"
#include "scheduler/cache/cache.h"
#include "scheduler/controllers/budgets.h"

namespace gpuslice::scheduler {

enum class Preemption : std::uint8_t { kOff, kReport, kOn };

// Evicts idle and less important pods for one that no card can take, and keeps their room for it.
// kube-scheduler's own preemption cannot: it does not see a card that is full while the node's total is not.
// Only an instance that kube-scheduler is calling has refused pods to act for.
class Preemptor {
 public:
  Preemptor(SchedulerCache& cache, kube::Client& client, Preemption mode)
      : cache_(cache), client_(client), mode_(mode) {}

  // Call it regularly, from one thread, while the cache is current. It blocks on the API server. Each call
  // starts again from the most important pod and is short, so that no pod waits behind less important ones.
  void Tick();

 private:
  // These three return whether the plan is out of date, and must be made again.
  Result<bool> Pursue(const SchedulerCache::Plan& plan);
  Result<bool> FindProtectedVictim(const Eviction& eviction);
  Result<bool> RefreshBudgets(Duration age);
  Result<> Carry(const Eviction& eviction);
  void Post(const Pod& pod, const std::string& reason, const std::string& message,
            JsonObject annotations = {});

  SchedulerCache& cache_;
  kube::Client& client_;
  const kube::EventPoster post_ = kube::PosterOn(client_);
  const Preemption mode_;
  Budgets budgets_;
  Time next_poll_;  // Of the budgets, for the pods that they block.
  log::RecurringProblem trouble_{"preemption works again"};
};

}  // namespace gpuslice::scheduler
