#pragma once

#include "base/clock.h"
#include "kube/api.h"

namespace gpuslice::scheduler {

enum class Preemption : std::uint8_t { kOff, kReport, kOn };
using Defragmentation = Preemption;

// The operator's choices.
struct Options {
  Preemption preemption = Preemption::kOn;
  Defragmentation defragmentation = Defragmentation::kReport;
  int moves_per_hour = 60;
  // A gang may hold cards for this long while too few of its pods have them.
  Duration gang_timeout = std::chrono::seconds(60);
  // Room is kept for waiting pods that together ask for this much of the cluster's GPU memory. 0 keeps none.
  int keep_percent = 25;
  Duration keep_from_equals_after = std::chrono::minutes(5);
  Duration keep_for = std::chrono::minutes(15);  // Then it is not kept for as long.
  kube::Ref scheduler_lease;                     // As SchedulerLease takes it.
};

}  // namespace gpuslice::scheduler
