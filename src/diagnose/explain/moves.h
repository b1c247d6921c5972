#pragma once

#include "diagnose/explain/explanation.h"
#include "placement/plan/moves.h"

namespace gpuslice::diagnose {

// The moves that would let a waiting pod start, with its gang, by the scheduler's own planner. `cluster`
// knows all nodes and pods. It does not know what the scheduler has reserved.
MovePlan PlanMovesFor(const ClusterState& cluster, Reader& reader, const Pod& pod);

// Adds them to the explanation of a pod that lacks room, if there are any.
void AddMoves(const ClusterState& cluster, Reader& reader, const Pod& pod, Explanation& explanation);

}  // namespace gpuslice::diagnose
