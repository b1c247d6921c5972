#pragma once

#include "placement/plan/moves.h"

// A plan of moves in words, for events, explain and defragment.
namespace gpuslice::report {

// The indexes of a placed pod's cards.
std::vector<int> CardIndexesOf(const Pod& placed, const Snapshot& cluster);

// "default/a from n1 to card 0 of n2".
std::string DescribeMove(const Move& move, const Snapshot& cluster);
std::string DescribeMoves(const MovePlan& plan, const Snapshot& cluster);

// For the moved pod. `whom` names the pod or the group that it makes room for.
std::string WhyMoved(const std::string& whom, const std::string& node);

// For a plan with no steps.
std::string WhyNoMoves(const MovePlan& plan);

}  // namespace gpuslice::report
