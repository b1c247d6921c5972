#pragma once

#include <atomic>

#include "base/log.h"
#include "kube/api.h"

namespace gpuslice::scheduler {

// Whether the kube-scheduler that calls this instance is the leader. An instance otherwise acts only on the
// pods that it has been asked about, but for a pod that finds no devices for its claims, nobody may be asked
// at all.
class SchedulerLease {
 public:
  // If `lease` has no name, this instance is taken to be the only one.
  SchedulerLease(const kube::Ref& lease, kube::Client& client);

  // It does not block, and so is false until the Lease has been read. Call it from one thread.
  bool IsHeldHere();

 private:
  const std::string path_;
  kube::Client& client_;
  Time next_read_;
  std::atomic<Time> held_until_;
  log::RecurringProblem trouble_{"kube-scheduler's Lease can be read again"};
};

}  // namespace gpuslice::scheduler
