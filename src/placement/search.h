#pragma once

#include <expected>

#include "placement/group.h"
#include "placement/policy.h"

namespace gpuslice {

enum class SearchFailure : std::uint8_t { kNoArrangement, kTooLong };

// How often searches may still back up. Each may do so 64 times for free, which is plenty for ordinary pods.
// Searches for one pod on many nodes share a budget, so that an intricate pod cannot stall the others.
struct SearchBudget {
  int retreats = 20'000;
};

// Finds healthy cards for every group at once, and returns the ascending positions of the containers on each
// card. It takes the policy's choice for each group in turn, largest group first, and backs up when a later
// one finds no room, so it fails only if nothing fits or the budget is spent.
std::expected<std::vector<std::vector<std::size_t>>, SearchFailure> Arrange(
    const Request& request, std::vector<Group> groups, const Node& node, const Loads& booked,
    const Policy& policy, SearchBudget& budget);

}  // namespace gpuslice
