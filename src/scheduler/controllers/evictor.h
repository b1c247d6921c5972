#pragma once

#include "kube/api.h"
#include "placement/plan/victims.h"

// The API server's side of an eviction. These block.
namespace gpuslice::scheduler {

// Tries the eviction in a dry run. It returns what forbids it, or none. The error is a failure of the API
// server or a right that we lack, which says nothing about the pod.
Result<std::optional<Protection>> WhyNotEvictable(kube::Client& client, const Pod& victim);

// Whether the API server, and not only our watch, still shows the pod without a node.
bool StillWaits(kube::Client& client, const Pod& pod);

}  // namespace gpuslice::scheduler
