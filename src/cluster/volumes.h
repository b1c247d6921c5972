#pragma once

#include "api/scheduling_rules.h"
#include "kube/api.h"

namespace gpuslice::cluster {

// The nodes that each PersistentVolume reaches. They are listed when they are first needed, and again once
// the list is old. Not thread-safe.
class Volumes {
 public:
  explicit Volumes(kube::Client& client) : client_(client) {}

  // It may block. If the list fails, no volume is known.
  const VolumeRules& Rules();

 private:
  kube::Client& client_;
  VolumeRules rules_;
  std::optional<Time> listed_at_;
};

}  // namespace gpuslice::cluster
