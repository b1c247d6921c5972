#pragma once

#include "placement/fit/node_filter.h"

namespace gpuslice {

// The cards on which a pod that fits nowhere waits for others to end.
struct AwaitedRoom {
  Pod placed;
  Bytes lacking;  // What must still be freed there.
};

// Those of the node that have the most free. `promised` stay in any case. None if the pod would not fit even
// if every pod left.
std::optional<AwaitedRoom> RoomToAwait(const Pod& pod, const NodeInfo& info,
                                       std::span<const Allocation* const> promised);

}  // namespace gpuslice
