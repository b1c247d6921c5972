#pragma once

#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

// Has room kept for the pods that wait, and says so in an annotation on each, for status and explain.
class RoomKeeper {
 public:
  RoomKeeper(SchedulerCache& cache, kube::Client& client) : cache_(cache), client_(client) {}

  void Tick();  // Call it regularly.

 private:
  void Show(const kube::Ref& pod, const std::optional<KeptRoom>& kept);

  SchedulerCache& cache_;
  kube::Client& client_;
  std::map<std::string, kube::Ref> keepers_;  // Of the last round, by UID.
  Time next_round_;
};

}  // namespace gpuslice::scheduler
