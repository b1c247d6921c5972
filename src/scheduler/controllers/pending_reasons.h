#pragma once

#include <deque>

#include "base/rate_limit.h"
#include "kube/events.h"
#include "report/status.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

// Knows why each GPU pod waits. Where kube-scheduler refused one without asking us, with a bare
// "Insufficient", it posts the real cause as an event: once for each pod and cause, and at a limited rate.
class PendingReasons {
 public:
  PendingReasons(SchedulerCache& cache, kube::EventPoster post) : cache_(cache), post_(std::move(post)) {}

  // Call it regularly, from one thread. Each call judges few enough pods not to hold filter up.
  void Tick(Time now);

  // Safe from any thread.
  [[nodiscard]] std::vector<report::Waiter> Waiters() const;

 private:
  struct Entry {
    std::optional<report::Cause> cause;
    Time stale;
    std::map<std::string, Time> said_until;  // By the cause's reason.
  };

  void QueueStalePods(Time now);
  void Review(const kube::Ref& pod, Time now);

  SchedulerCache& cache_;
  const kube::EventPoster post_;
  std::deque<kube::Ref> queue_;
  std::size_t pods_per_tick_ = 1;
  RateLimit events_{20, std::chrono::milliseconds(500)};
  mutable std::mutex mutex_;              // Taken inside the cache's lock, never around it.
  std::map<std::string, Entry> entries_;  // By UID.
};

}  // namespace gpuslice::scheduler
