#pragma once

#include "kube/api.h"
#include "model/pod.h"

// The API server's side of an eviction. These block.
namespace gpuslice::scheduler {

// A victim that must stay, or "" if all can go together. A dry run judges one pod alone, so those that share
// a PodDisruptionBudget are also counted against it.
Result<std::string> FindProtected(kube::Client& client, const std::vector<Pod>& victims);

// Whether the API server, and not only our watch, still shows the pod without a node.
bool StillWaits(kube::Client& client, const Pod& pod);

}  // namespace gpuslice::scheduler
