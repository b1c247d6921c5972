#pragma once

#include "placement/plan/room_finder.h"

// Autoscaling down: whether a node's GPU pods would all find cards elsewhere. It works on a snapshot.
namespace gpuslice {

// A DaemonSet's pod and a static pod go with their node, and so do not need it.
bool NeedsItsNode(const Allocation& allocation);
bool IsOccupied(const NodeInfo& info);

class Emptying {
 public:
  // `cluster` has all that is promised. The arguments must outlive it.
  Emptying(Snapshot& cluster, const Policy& policy, NodeRule may_run_on);

  // The moves that empty the node, if every pod may be moved and has room. They go only to other occupied
  // nodes, since an autoscaler may remove an empty one at the same time. It leaves the snapshot as it was.
  std::optional<std::vector<Move>> Plan(std::size_t node);

 private:
  Snapshot& cluster_;
  RoomFinder finder_;
};

}  // namespace gpuslice
