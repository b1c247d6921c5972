#pragma once

#include <deque>

#include "base/rate_limit.h"
#include "kube/events.h"
#include "report/status.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

// Knows why each GPU pod waits. Where kube-scheduler refused one without asking us, with a bare
// "Insufficient", or where filter's remedy would not work, it posts the real cause as an event: once for each
// pod and cause, and at a limited rate.
class PendingReasons {
 public:
  PendingReasons(SchedulerCache& cache, kube::EventPoster post) : cache_(cache), post_(std::move(post)) {}

  // Call it regularly, from one thread. Each call judges few enough pods not to hold filter up.
  void Tick(Time now);

  // Safe from any thread.
  [[nodiscard]] std::vector<report::Waiter> Waiters() const;

 private:
  struct Entry {
    std::optional<SchedulerCache::Diagnosis> diagnosis;
    Time stale;
    std::map<std::pair<report::Reason, bool>, Time>
        said_until;  // By reason, and whether its remedy is a better one.
  };

  [[nodiscard]] report::Waiter Describe(const Pod& pod) const;
  void QueueStalePods(Time now);
  void Review(const kube::Ref& pod, Time now);

  SchedulerCache& cache_;
  const kube::EventPoster post_;
  std::deque<kube::Ref> queue_;
  std::size_t pods_per_tick_ = 1;
  RateLimit events_{20, std::chrono::milliseconds(500)};
  mutable std::mutex mutex_;                              // Taken inside the cache's lock, never around it.
  std::map<std::string, Entry> entries_;                  // By UID.
  absl::flat_hash_map<std::size_t, Time> untried_since_;  // By a hash of the UID.
  Time last_queued_;
};

}  // namespace gpuslice::scheduler
