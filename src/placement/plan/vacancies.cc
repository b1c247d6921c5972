#include "placement/plan/vacancies.h"

#include <ranges>

namespace gpuslice {
namespace {

constexpr std::size_t kVacanciesOfOneClass = 4;
constexpr std::size_t kMostVacancies = 32;

Bytes MostFreeOnOneCard(const NodeInfo& info) {
  Bytes most;
  for (const auto& [card, load] : std::views::zip(info.node_class->cards, info.occupancy.booked)) {
    if (TakesPods(card)) most = std::max(most, card.size - load.memory);
  }
  return most;
}

}  // namespace

Vacancies::Vacancies(const Snapshot& cluster) : cluster_(cluster) {
  std::vector<std::pair<Bytes, std::size_t>> by_free;
  cluster_.ForEachNodeInfo([&](const NodeInfo& info) {
    const Bytes free = MostFreeOnOneCard(info);
    if (free > Bytes() && !info.node.cordoned) by_free.emplace_back(free, info.number);
  });
  std::ranges::sort(by_free, std::greater());
  absl::flat_hash_map<const Node*, std::size_t> taken;
  for (const std::size_t number : by_free | std::views::values) {
    if (nodes_.size() == kMostVacancies) break;
    if (++taken[cluster_.NodeInfoNumbered(number)->node_class.get()] <= kVacanciesOfOneClass)
      nodes_.push_back(number);
  }
}

Loss Vacancies::LossOf(const Pod& victim) const {
  if (victim.owner == Controller::kNone) return Loss::kNotRecreated;
  std::optional<NodeFilter> filter;
  const auto has_room = [&](std::size_t number) {
    const NodeInfo* info = cluster_.NodeInfoNumbered(number);
    if (!MayFit(victim.request, *info->node_class, info->occupancy.booked)) return false;
    if (!filter) filter.emplace(victim, TightestFit());
    if (info->node.name != victim.node) {
      return victim.owner != Controller::kDaemonSet && Covers(info->occupancy.free, victim.request.host) &&
             !filter->WhyNot(*info);
    }
    // Its own cards go to the pod that it makes room for.
    Occupancy occupancy = info->occupancy;
    const Loads charge = ChargeOf(victim, info->node);
    for (std::size_t card = 0; card < charge.size(); ++card) {
      if (charge[card] != Load{}) occupancy.booked[card].memory = info->node.cards[card].size;
    }
    filter->Suppose(*info, std::move(occupancy));
    return !filter->WhyNot(*info);
  };
  return std::ranges::any_of(nodes_, has_room) ? Loss::kRestartsElsewhere : Loss::kWaitsForRoom;
}

}  // namespace gpuslice
