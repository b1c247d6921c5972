#include "model/charge.h"

#include <numeric>

namespace gpuslice {
namespace {

// For each card, the positions in the request of the containers on it.
using Occupants = std::vector<std::vector<std::size_t>>;

std::optional<Occupants> OccupantsOf(const Request& request, const Placement& placement, const Node& node) {
  Occupants occupants(node.cards.size());
  for (std::size_t position = 0; position < request.containers.size(); ++position) {
    const ContainerRequest& container = request.containers[position];
    const auto ids = placement.cards.find(container.name);
    if (ids == placement.cards.end() || ids->second.size() != container.cards) return std::nullopt;
    for (const std::string& id : ids->second) {
      const auto card = FindCard(node, id);
      if (!card || std::ranges::contains(occupants[*card], position)) return std::nullopt;
      occupants[*card].push_back(position);
    }
  }
  return occupants;
}

}  // namespace

Placement BelievedPlacement(const Pod& pod, const Node& node) {
  if (pod.legacy && (!pod.record || !node.has_agent)) return *pod.legacy;
  return pod.record.value_or(Placement{});
}

std::optional<Placement> Locate(const Pod& pod, const Node& node) {
  const Placement believed = BelievedPlacement(pod, node);
  const auto occupants = OccupantsOf(pod.request, believed, node);
  if (!occupants) return std::nullopt;
  Placement located{.unit = believed.unit.value_or(node.unit)};
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    for (const std::size_t position : (*occupants)[card]) {
      located.cards[pod.request.containers[position].name].push_back(node.cards[card].id);
    }
  }
  return located;
}

std::vector<Card> CardsOf(const Placement& located, const std::string& container, const Node& node) {
  std::vector<Card> cards;
  for (const std::string& id : located.cards.at(container)) {
    if (const auto card = FindCard(node, id)) cards.push_back(node.cards[*card]);
  }
  return cards;
}

Loads ChargeOf(const Pod& pod, const Node& node) {
  const Placement believed = BelievedPlacement(pod, node);
  const auto occupants = OccupantsOf(pod.request, believed, node);
  Loads charge;
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    const Bytes size = node.cards[card].size;
    charge.push_back(occupants
                         ? PeakLoad(pod.request, (*occupants)[card], size, believed.unit.value_or(node.unit))
                         : WholePodLoad(pod, node, size));
  }
  return charge;
}

Load WholePodLoad(const Pod& pod, const Node& node, Bytes card_size) {
  std::vector<std::size_t> all(pod.request.containers.size());
  std::ranges::iota(all, std::size_t{0});
  return PeakLoad(pod.request, all, card_size, BelievedPlacement(pod, node).unit.value_or(node.unit));
}

void AddTo(Loads& booked, const Loads& charge) {
  for (std::size_t card = 0; card < booked.size(); ++card) booked[card] = booked[card] + charge[card];
}

bool Holds(const Card& card, Load load) { return load.memory <= card.size && load.compute <= 100; }

}  // namespace gpuslice
