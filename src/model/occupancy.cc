#include "model/occupancy.h"

#include <absl/hash/hash.h>

#include <ranges>

namespace gpuslice {

Occupancy EmptyOccupancy(const Node& node) {
  Occupancy occupancy{.booked = WithheldOn(node), .allocatable = node.allocatable, .free = node.allocatable};
  for (const auto& [resource, count] : node.offered) occupancy.extended_left.push_back(count);
  return occupancy;
}

void Occupy(Occupancy& occupancy, const Allocation& allocation) {
  occupancy.free = occupancy.free - allocation.host();
  for (const Slice& slice : allocation.slices)
    occupancy.booked[slice.card] = occupancy.booked[slice.card] + slice.load();
  for (const auto& [left, taken] : std::views::zip(occupancy.extended_left, allocation.extended))
    left -= taken;
}

std::size_t DigestOf(const Occupancy& occupancy) {
  std::size_t digest =
      absl::HashOf(occupancy.free.millicores, occupancy.free.memory.count(), occupancy.extended_left);
  for (const Load load : occupancy.booked)
    digest = absl::HashOf(digest, load.memory.count(), load.compute, load.slices);
  return digest;
}

Node NodeClassOf(Node node) {
  node.name = node.address = node.agent_version = node.agent_address = node.agent_pod = "";
  node.cordoned = node.forbids_disruption = false;
  node.excluded_cards = 0;
  node.left_out.clear();
  node.resizes.clear();
  node.idle_pods.clear();
  node.freed = {};
  node.allocatable = {};
  for (Card& card : node.cards) {
    card.foreign = card.withheld = card.context = {};
    card.grown = {};
    card.mig.parent = "";
    card.mig.device = card.mig.gpu_instance = card.mig.compute_instance = card.mig.foreign_slices = 0;
    card.fault = card.remedy = card.reset_id = card.cordon_reason = "";
    if (card.id == MinorId(card.minor)) continue;  // That it has no UUID matters to selectors.
    card.id = "";
    card.index = card.minor = 0;
  }
  return node;
}

}  // namespace gpuslice
