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
  report::Cause overall;                   // Why no node takes the pod, if none is fitting.
  std::optional<report::Cause> held_back;  // As report::WhyHeldBack.
};

NodeVerdicts FilterNodes(const ClusterState& cluster, const PendingPod& pending);

// The cluster as it would be with some pods added and others gone. It leaves the cluster state as it is.
class WhatIf {
 public:
  explicit WhatIf(const ClusterState& cluster)
      : cluster_(cluster),
        snapshot_(cluster.ledger.snapshot().Fork()),
        extended_taken_(cluster.extended_taken) {}

  [[nodiscard]] NodeVerdicts FilterNodes(const PendingPod& pending) const;
  // Adds up to `copies` of the pod as tightly as they go, and returns how many found room.
  std::int64_t AddCopies(const PendingPod& pending, std::int64_t copies);
  void Remove(const PendingPod& existing);  // It need not have a node.

 private:
  const ClusterState& cluster_;
  Snapshot snapshot_;
  std::map<std::string, Counts> extended_taken_;
};

}  // namespace gpuslice::diagnose
