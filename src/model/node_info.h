#pragma once

#include <absl/functional/function_ref.h>

#include <limits>
#include <memory>
#include <ranges>
#include <vector>

#include "model/occupancy.h"

namespace gpuslice {

// A node with its allocations. Filter reads only the first three members, so they come first.
struct NodeInfo {
  std::shared_ptr<const Node> node_class;  // One object for all the nodes of a class.
  std::size_t digest = 0;                  // Of `occupancy`.
  Occupancy occupancy;                     // The sum of `allocations`.
  std::size_t number = 0;                  // Small, and its own while the node is known.
  // Of its GPU pods. One that is ending or idle counts as the lowest there is.
  std::int32_t lowest_priority = std::numeric_limits<std::int32_t>::max();
  bool has_ending_pods = false;
  std::uint64_t writer = 0;             // The one snapshot that may change this object in place.
  std::vector<Allocation> allocations;  // Booked, bound or granted, in no order.
  Node node;
};

// The node's occupancy if these allocations were gone.
Occupancy OccupancyWithout(const NodeInfo& info, absl::FunctionRef<bool(const Allocation&)> is_gone);

// Adds an allocation and counts it.
void AddAllocation(NodeInfo& info, Allocation allocation);

// Counts the node afresh from its allocations. Figures are never subtracted from, since they saturate.
void Recount(NodeInfo& info);

}  // namespace gpuslice
