#pragma once

#include "placement/fit/node_filter.h"
#include "placement/plan/victim_rules.h"

// Which pods must leave one node so that a waiting pod fits there. Where they go is not decided here.
namespace gpuslice {

// Less is cheaper, and the members count in this order.
struct MoveCost {
  std::size_t pods = 0;
  std::int32_t highest_priority = std::numeric_limits<std::int32_t>::min();
  Bytes memory;

  friend auto operator<=>(const MoveCost&, const MoveCost&) = default;
};

using Movers = std::vector<const Allocation*>;

MoveCost CostOf(const Movers& movers);

// The fewest and smallest of `movable` that it finds, without which the node has the cards, the CPU and the
// memory for the pod. Pods that are ending count as gone. `filter` is for that pod. `may_go_together` is
// asked about each set as it grows.
std::optional<Movers> ChooseMovers(const NodeInfo& info, const Pod& pod, NodeFilter& filter, Movers movable,
                                   absl::FunctionRef<bool(const Movers&)> may_go_together);

}  // namespace gpuslice
