#pragma once

#include <vector>

#include "model/charge.h"

namespace gpuslice {

// Positions in Node::cards.
using CardList = absl::InlinedVector<std::size_t, 8>;

// Containers that get the same cards: one container, or all of a pod's that must stay together.
struct ContainerGroup {
  std::vector<std::size_t> containers;  // Ascending positions in the request.
  std::size_t cards = 1;
  Sharing sharing = Sharing::kAny;  // The strictest of theirs.
  CardList allowed;                 // Once the node is known, the cards that they may have.
};

std::vector<ContainerGroup> GroupsOf(const Request& request);

// Whether the card takes the group, with which its pod would book `load` there beside other pods' `booked`.
inline bool Admits(const Card& card, Load booked, const ContainerGroup& group, Load load) {
  return TakesLoad(card, {.all = booked, .earlier = booked}, load, group.sharing);
}

// A quick test that allocates nothing. If it fails, the request does not fit; if it passes, ask a NodeFilter.
bool MayFit(const Request& request, const Node& node_class, const Loads& booked);

}  // namespace gpuslice
