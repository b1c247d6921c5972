#pragma once

#include "diagnose/state/cluster_state.h"
#include "report/cause.h"

// Every node's answer to one pod: the scheduler's own placement, and those of kube-scheduler's rules that do
// not depend on other pods.
namespace gpuslice::diagnose {

struct NodeGroup {
  report::Cause cause;
  std::vector<std::string> nodes;  // By name.
};

struct NodeVerdicts {
  std::vector<NodeGroup> refusing;  // The one that best tells why the pod waits comes first.
  std::vector<std::string> fitting;
  report::Cause overall;  // Why no node takes the pod, if none is fitting.
};

NodeVerdicts FilterNodes(const ClusterState& cluster, const PendingPod& pending);

// Books up to `copies` of the pod as tightly as they go, and returns how many found room.
std::int64_t BookCopies(ClusterState& cluster, const PendingPod& pending, std::int64_t copies);

}  // namespace gpuslice::diagnose
