#include "model/node_info.h"

#include <algorithm>

namespace gpuslice {
namespace {

void NoteVictim(NodeInfo& info, const Allocation& allocation) {
  const Pod& pod = allocation.owner.pod();
  info.has_ending_pods = info.has_ending_pods || pod.is_ending;
  if (!AsksForGpu(pod)) return;
  info.lowest_priority = pod.is_ending ? std::numeric_limits<std::int32_t>::min()
                                       : std::min(info.lowest_priority, allocation.PriorityAsVictim());
}

}  // namespace

Occupancy OccupancyWithout(const NodeInfo& info, absl::FunctionRef<bool(const Allocation&)> is_gone) {
  Occupancy occupancy = EmptyOccupancy(info.node);
  for (const Allocation& allocation : info.allocations) {
    if (!is_gone(allocation)) Occupy(occupancy, allocation);
  }
  return occupancy;
}

void AddAllocation(NodeInfo& info, Allocation allocation) {
  Occupy(info.occupancy, allocation);
  info.digest = DigestOf(info.occupancy);
  NoteVictim(info, allocation);
  info.allocations.push_back(std::move(allocation));
}

void Recount(NodeInfo& info) {
  info.occupancy = OccupancyWithout(info, [](const Allocation&) { return false; });
  info.digest = DigestOf(info.occupancy);
  info.lowest_priority = std::numeric_limits<std::int32_t>::max();
  info.has_ending_pods = false;
  for (const Allocation& allocation : info.allocations) NoteVictim(info, allocation);
}

}  // namespace gpuslice
