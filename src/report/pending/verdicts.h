#pragma once

#include <absl/functional/function_ref.h>

#include "placement/fit/node_filter.h"
#include "report/pending/obstacles.h"

// Why a pod waits. explain, status, doctor, simulate, the page, the events and the metrics all ask here.
namespace gpuslice::report {

// Nodes that refuse a pod for one cause.
struct RefusingNodes {
  Cause cause;
  std::vector<const NodeInfo*> nodes;  // In no order.
  std::optional<Refusal> refusal;      // None where kube-scheduler refuses them.
};

// It points into the snapshot.
struct Verdicts {
  std::vector<RefusingNodes> refusing;  // Those that come nearest to taking the pod are first.
  std::vector<const NodeInfo*> fitting;
  Cause overall;                   // Why no node takes the pod. It means nothing if some are fitting.
  bool has_better_remedy = false;  // Than the one that filter gives kube-scheduler.

  [[nodiscard]] std::vector<std::size_t> FittingNumbers() const {
    return {std::from_range, fitting | std::views::transform(&NodeInfo::number)};
  }
};

using ObstaclesOn = absl::FunctionRef<Obstacles(const NodeInfo&, bool cards_would_do)>;

// Every node's answer to the pod. `filter` is for that pod.
Verdicts JudgeNodes(const Snapshot& cluster, const Pod& pod, NodeFilter& filter, ObstaclesOn obstacles_on);

// For a pod that has no node, where that does not depend on the nodes: its request is flawed, or its
// scheduler has not said that no node takes it.
std::optional<Cause> WhyNotScheduled(const Pod& pod);

// For a pod that its scheduler refused, although some nodes are fitting.
Cause WhyFittingNodesWerePassed(const Pod& pod, std::size_t fitting_nodes, const std::string& one_of_them);

// "NODE has room for it now", or how many have.
std::string WhoHasRoom(std::size_t fitting_nodes, const std::string& one_of_them);

}  // namespace gpuslice::report
