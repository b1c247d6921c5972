#pragma once

#include "agent/node_pods.h"

// Allocate names no pod, but while it runs the kubelet already lists the pod that it is admitting.
namespace gpuslice::agent {

struct Candidate {
  const NodePod* pod = nullptr;
  const ContainerRequest* container = nullptr;
};

struct Matches {
  // The listed pods that have not started and whose next container to be served asks for exactly this. There
  // are two when the API server does not show yet that the kubelet has rejected one.
  std::vector<Candidate> candidates;
  // The listed pods that `pods` lacks. Unless `pods` is fresh, any of them could be the one.
  std::vector<std::string> strangers;
};

Matches MatchAllocate(const std::string& resource, std::int64_t count, const std::vector<ListedPod>& listed,
                      const Pods& pods, const Grants& grants);

// Whether a pod that was served here has since been rejected by the kubelet, for CPU say, while the API
// server does not show that yet. Its room is about to come free.
bool SomeGrantIsEnding(const std::vector<ListedPod>& listed, const Pods& pods, const Grants& grants);

}  // namespace gpuslice::agent
