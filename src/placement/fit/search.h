#pragma once

#include <expected>

#include "model/container_group.h"
#include "placement/fit/linked_sets.h"
#include "placement/score/policy.h"

namespace gpuslice {

enum class SearchFailure : std::uint8_t { kNoArrangement, kTooLong };

// How often searches may still back up. Each may do so 64 times for free, which is plenty for ordinary pods.
// Searches for one pod on many nodes share a budget, so that an intricate pod cannot stall the others.
struct SearchBudget {
  static constexpr int kFreeRetreats = 64;

  int retreats = 20'000;

  // Whether a search may back up for the `count`th time.
  bool Allows(int count) { return count <= kFreeRetreats || --retreats >= 0; }
};

// For each of a node's cards, the ascending positions in the request of the containers on it.
using Arrangement = std::vector<std::vector<std::size_t>>;

// A request, and the cards of a node that it may use.
struct SearchInput {
  const Request& request;
  const Node& node;
  std::vector<ContainerGroup> groups;
  CardList cards;                   // Each group is allowed some of these.
  bool cards_are_alike = false;     // In size and model.
  std::optional<LinkedSets> links;  // Where they matter.
};

// Finds healthy cards for every group at once. It takes the scorer's choice for each group in turn,
// largest group first, and backs up when a later one finds no room, so it fails only if nothing fits or the
// budget is spent.
std::expected<Arrangement, SearchFailure> Arrange(const SearchInput& input, const Occupancy& occupancy,
                                                  const Scorer& scorer, SearchBudget& budget);

// These two are what Arrange comes to for an input of one group, as most are, with no search and no
// allocation. `loads` has the group's on each card. The second gives none if too few admit it. The first does
// not heed the request's rules on links.
bool HasCardsFor(const SearchInput& input, const Loads& loads, const Occupancy& occupancy);
CardList BestCardsFor(const SearchInput& input, const Loads& loads, const Occupancy& occupancy,
                      const Scorer& scorer);

}  // namespace gpuslice
