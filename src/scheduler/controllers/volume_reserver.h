#pragma once

#include "base/log.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

// kube-scheduler does not tell an extender which node it has chosen until it binds, and it binds a pod with a
// new volume only when that volume exists. Meanwhile the node is in an annotation of the pod's
// PersistentVolumeClaim. This reads it there, and has the cache keep a card on that node. A pod that is bound
// at once costs no call. `client` must be stopped before this is destroyed.
class VolumeReserver {
 public:
  VolumeReserver(SchedulerCache& cache, kube::Client& client) : cache_(cache), client_(client) {}

  // Call it regularly, from one thread.
  void Tick();

 private:
  struct Lookup {
    std::string uid;
    Duration wait;  // Since the last.
  };

  void ReadClaim(const Pod& pod, const std::string& claim);

  SchedulerCache& cache_;
  kube::Client& client_;
  std::multimap<Time, Lookup> due_;
  log::RecurringProblem trouble_{"volume claims can be read again"};
};

}  // namespace gpuslice::scheduler
