#include "simulation/evictions.h"

#include <ranges>

namespace gpuslice::simulation {

namespace {

// With its containers on the same cards, or each on cards of its own.
bool FitsEmptyCards(const Shape& shape, const Gibibytes& cards) {
  if (Fits(shape, cards, {})) return true;
  std::vector<int> sizes(std::from_range, std::views::values(cards));
  std::vector<int> needs;
  for (const int need : shape.gibibytes)
    needs.insert(needs.end(), static_cast<std::size_t>(shape.cards), need);
  std::ranges::sort(sizes, std::greater());
  std::ranges::sort(needs, std::greater());
  return needs.size() <= sizes.size() &&
         std::ranges::equal(needs, sizes | std::views::take(needs.size()), std::less_equal());
}

}  // namespace

void UnansweredEvictions::Update() {
  open_.append_range(store_.evictions() | std::views::drop(std::exchange(seen_, store_.evictions().size())));
  std::erase_if(open_, [&](const Store::Eviction& eviction) { return IsAnswered(eviction); });
}

bool UnansweredEvictions::IsAnswered(const Store::Eviction& eviction) const {
  // An eviction is decided a moment before it lands, and after a fault up to 34 s before.
  const Time decided = eviction.when - (World().faults().empty() ? 1s : 40s);
  const ApiPod& victim = *eviction.victim;
  const bool is_move = moves_.WasPlanned(victim.uid);
  if (!victim.shape.gang.empty() || (is_move && !World().faults().empty())) return true;
  const int least = victim.shape.priority + (is_move ? 0 : 1);
  return std::ranges::any_of(store_.log(), [&](const Change& change) {
    if (change.when < decided || !change.after) return false;
    const ApiPod& pod = *change.after;
    if (pod.shape.priority < least && pod.shape.team == victim.shape.team) return false;
    if (is_move && pod.shape.controller == victim.shape.controller) return false;
    if (!pod.node.empty()) return !change.before || change.before->node.empty();
    return change.is_removal &&
           (!pod.shape.gang.empty() || FitsEmptyCards(pod.shape, cards_by_node_.at(victim.node)));
  });
}

}  // namespace gpuslice::simulation
