#pragma once

#include <array>
#include <atomic>

#include "http/metrics.h"
#include "scheduler/autoscaling/autoscaler.h"
#include "scheduler/controllers/defragmenter.h"
#include "scheduler/controllers/informers.h"
#include "scheduler/controllers/pending_reasons.h"

namespace gpuslice::scheduler {

// The scheduler's metrics. Single cards are left to the agents, so a scrape stays small in any cluster. Safe
// from any thread.
class Telemetry {
 public:
  enum class Verb : std::uint8_t { kFilter, kPrioritize, kBind, kPreempt };

  // `autoscaler` may be null.
  Telemetry(SchedulerCache& cache, const Informers& informers, const PendingReasons& pending,
            const Defragmenter& defragmenter, const Autoscaler* autoscaler);

  void CountCall(Verb verb, Time started);
  void CountBind(bool succeeded) { ++(succeeded ? binds_ : failed_binds_); }

  [[nodiscard]] http::Response Scrape() const;

 private:
  SchedulerCache& cache_;
  const Informers& informers_;
  const PendingReasons& pending_;
  const Defragmenter& defragmenter_;
  const Autoscaler* const autoscaler_;
  std::array<prometheus::Histogram, 4> durations_;  // By verb.
  std::atomic<std::int64_t> binds_ = 0;
  std::atomic<std::int64_t> failed_binds_ = 0;
};

}  // namespace gpuslice::scheduler
