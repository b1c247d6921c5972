#include "placement/plan/movers.h"

#include <ranges>

namespace gpuslice {
namespace {

bool IsOn(const Allocation& allocation, std::size_t card) {
  return std::ranges::contains(allocation.slices, card, &Slice::card);
}

class MoverChoice {
 public:
  MoverChoice(const NodeInfo& info, const Pod& pod, NodeFilter& filter, Movers movable,
              absl::FunctionRef<bool(const Movers&)> may_go_together)
      : info_(info),
        pod_(pod),
        filter_(filter),
        movable_(std::move(movable)),
        may_go_together_(may_go_together) {
    std::ranges::stable_sort(movable_, std::greater(),
                             [](const Allocation* it) { return CostOf({it}).memory; });
  }

  std::optional<Movers> Choose() {
    if (!Fits(movable_)) return std::nullopt;
    std::vector<std::size_t> cards = CardsByEffort();
    std::optional<Movers> best;
    // With several cards to clear, the easiest ones are the answer. With one, any may be the cheapest.
    const bool needs_one = pod_.request.containers.front().cards == 1;
    for (std::size_t first = 0; first < (needs_one ? cards.size() : 1); ++first) {
      std::ranges::rotate(std::span(cards).first(first + 1),
                          std::span(cards).begin() + static_cast<std::ptrdiff_t>(first));
      std::optional<Movers> movers = Clearing(cards);
      if (movers && (!best || CostOf(*movers) < CostOf(*best))) best = std::move(movers);
    }
    return best.transform([&](Movers movers) { return Exchanging(std::move(movers)); });
  }

 private:
  [[nodiscard]] Occupancy Without(const Movers& gone) const {
    return OccupancyWithout(info_, [&](const Allocation& it) {
      return it.owner.pod().is_ending || std::ranges::contains(gone, &it);
    });
  }

  bool HasCards(Occupancy occupancy) {
    if (!MayFit(pod_.request, *info_.node_class, occupancy.booked)) return false;
    filter_.Suppose(info_, std::move(occupancy));
    return !filter_.WhyNot(info_);
  }

  bool Fits(const Movers& gone) {
    Occupancy occupancy = Without(gone);
    return Covers(occupancy.free, pod_.request.host) && HasCards(std::move(occupancy));
  }

  // Those that can be emptied come first, and among them those with the fewest pods.
  [[nodiscard]] std::vector<std::size_t> CardsByEffort() const {
    const Loads staying = Without(movable_).booked;
    std::vector<std::size_t> cards(std::from_range, std::views::iota(std::size_t{0}, staying.size()));
    std::ranges::stable_sort(cards, {}, [&](std::size_t card) {
      const Load booked = info_.occupancy.booked[card];
      return std::tuple(staying[card].memory, booked.pods, booked.memory);
    });
    return cards;
  }

  void Take(const Allocation* mover, Movers& movers) const {
    if (std::ranges::contains(movers, mover)) return;
    movers.push_back(mover);
    if (!may_go_together_(movers)) movers.pop_back();
  }

  // Takes the largest pods off each card in turn, then those with the most CPU, and spares whoever it can.
  std::optional<Movers> Clearing(const std::vector<std::size_t>& cards) {
    Movers movers;
    bool has_cards = HasCards(Without(movers));
    for (const std::size_t card : cards) {
      for (const Allocation* mover : movable_) {
        if (has_cards || !IsOn(*mover, card)) continue;
        Take(mover, movers);
        has_cards = HasCards(Without(movers));
      }
    }
    if (!has_cards) return std::nullopt;
    Movers by_host = movable_;
    std::ranges::stable_sort(by_host, std::greater(), &Allocation::host);
    for (auto next = by_host.begin(); !Covers(Without(movers).free, pod_.request.host); ++next) {
      if (next == by_host.end()) return std::nullopt;
      Take(*next, movers);
    }
    for (const Allocation* mover : Movers(movers.rbegin(), movers.rend())) {
      Movers fewer = movers;
      std::erase(fewer, mover);
      if (Fits(fewer)) movers = std::move(fewer);
    }
    return movers;
  }

  // Puts a cheaper pod in a mover's place, wherever that will do as well.
  Movers Exchanging(Movers movers) {
    for (const Allocation*& mover : movers) {
      for (const Allocation* other : movable_) {
        if (std::ranges::contains(movers, other) || CostOf({other}) >= CostOf({mover})) continue;
        const Allocation* spared = std::exchange(mover, other);
        if (!may_go_together_(movers) || !Fits(movers)) mover = spared;
      }
    }
    return movers;
  }

  const NodeInfo& info_;
  const Pod& pod_;
  NodeFilter& filter_;
  Movers movable_;  // The largest first.
  const absl::FunctionRef<bool(const Movers&)> may_go_together_;
};

}  // namespace

MoveCost CostOf(const Movers& movers) {
  MoveCost cost{.pods = movers.size()};
  for (const Allocation* mover : movers) {
    cost.highest_priority = std::max(cost.highest_priority, mover->owner.priority());
    for (const Slice& slice : mover->slices) cost.memory += slice.memory;
  }
  return cost;
}

std::optional<Movers> ChooseMovers(const NodeInfo& info, const Pod& pod, NodeFilter& filter, Movers movable,
                                   absl::FunctionRef<bool(const Movers&)> may_go_together) {
  return MoverChoice(info, pod, filter, std::move(movable), may_go_together).Choose();
}

}  // namespace gpuslice
