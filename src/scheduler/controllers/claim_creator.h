#pragma once

#include "kube/events.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

// Creates the ResourceClaims of the pods that the webhook has converted. The webhook only names them, so a
// dry run or a pod that is refused later leaves nothing behind, and each claim can be owned by its pod.
class ClaimCreator {
 public:
  ClaimCreator(SchedulerCache& cache, kube::Client& client) : cache_(cache), client_(client) {}

  // Call it regularly, from one thread.
  void Tick();

 private:
  void Create(const Pod& pod, const PodClaim& entry);

  SchedulerCache& cache_;
  kube::Client& client_;
  const kube::EventPoster post_event_ = kube::PosterOn(client_);
  std::map<std::string, Time> next_try_;  // By the pod's UID.
};

}  // namespace gpuslice::scheduler
