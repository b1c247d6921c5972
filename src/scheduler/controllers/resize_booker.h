#pragma once

#include "base/log.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

// Answers the agents' asks to grow running pods, in an annotation on each pod. An ask that was refused is
// booked as soon as it fits. Every instance does this. `client` must be stopped before this is destroyed.
class ResizeBooker {
 public:
  ResizeBooker(SchedulerCache& cache, kube::Client& client) : cache_(cache), client_(client) {}

  // Call it regularly, while the cache is current.
  void Tick();

 private:
  struct Sent {
    ResizeBooking booking;
    Time again_at;
  };

  void Send(const SchedulerCache::ResizeAnswer& answer);

  SchedulerCache& cache_;
  kube::Client& client_;
  std::map<std::string, Sent> sent_;  // By UID, for the asks that are open.
  std::mutex mutex_;
  log::RecurringProblem trouble_{"resizes are booked again"};
};

}  // namespace gpuslice::scheduler
