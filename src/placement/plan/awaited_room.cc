#include "placement/plan/awaited_room.h"

#include <bit>
#include <ranges>

namespace gpuslice {

std::optional<AwaitedRoom> RoomToAwait(const Pod& pod, const NodeInfo& info,
                                       std::span<const Allocation* const> promised) {
  const std::vector<Card>& cards = info.node.cards;
  Occupancy now = info.occupancy;
  Occupancy emptied = EmptyOccupancy(info.node);
  for (const Allocation* allocation : promised) {
    Occupy(now, *allocation);
    Occupy(emptied, *allocation);
  }
  std::vector<std::size_t> order(std::from_range, std::views::iota(std::size_t{0}, cards.size()));
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t card) { return cards[card].size - now.booked[card].memory; });
  Occupancy supposed = emptied;
  supposed.booked = now.booked;
  NodeFilter filter(pod, TightestFit());
  for (const std::size_t card : order) {
    supposed.booked[card] = emptied.booked[card];
    filter.Suppose(info, supposed);
    auto fit = filter.Place(info);
    if (!fit) continue;
    Bytes lacking;
    for (const auto& [its, charge, booked] : std::views::zip(cards, fit->charge, now.booked)) {
      if (charge.pods == 0) continue;
      // An on-demand MIG card can have the memory free, and other instances in the way.
      const Bytes of_slice(charge.memory.count() / std::max(std::popcount(charge.slices), 1));
      lacking += std::max(booked.memory + charge.memory - its.size,
                          of_slice * std::popcount(static_cast<SliceMask>(booked.slices & charge.slices)));
    }
    return AwaitedRoom{.placed = PlacedOn(pod, info.node.name, std::move(fit->placement)),
                       .lacking = lacking};
  }
  return std::nullopt;
}

}  // namespace gpuslice
