#include "placement/fit/shortage.h"

#include <fmt/format.h>

#include <functional>
#include <ranges>

namespace gpuslice {
namespace {

using Cause = Refusal::Cause;
using Figures = absl::InlinedVector<std::int64_t, 8>;

// The largest figure that `count` of the cards reach.
std::int64_t NthLargest(Figures& figures, std::size_t count) {
  if (figures.size() < count) return 0;
  std::ranges::sort(figures, std::greater());
  return figures[count - 1];
}

Refusal::Reason Asked(const SearchInput& input, const ContainerGroup& group, Load load) {
  const Amount amount = input.request.containers[group.containers.front()].memory;
  Refusal::Reason reason{.cards = group.cards, .compute = load.compute};
  if (!IsFraction(amount)) reason.memory = load.memory;
  if (amount.kind == Amount::Kind::kPercent) reason.percent = static_cast<std::int32_t>(amount.value);
  if (amount.kind == Amount::Kind::kThousandths)
    reason.percent = static_cast<std::int32_t>((amount.value + 9) / 10);
  if (amount.kind == Amount::Kind::kGpushareUnits) reason.counted_in = input.node.units.gpushare;
  return reason;
}

std::string NeedsLinks(const Request& request, const ContainerGroup& group) {
  const char* nvlink = request.needs_nvlink ? " joined by NVLink" : "";
  return fmt::format("needs {} cards that are all{}{}{}", group.cards, nvlink,
                     request.needs_nvlink && request.needs_one_numa_node ? " and" : "",
                     request.needs_one_numa_node ? " on one NUMA node" : "");
}

}  // namespace

std::optional<Refusal> RefuseAlone(const SearchInput& input, const ContainerGroup& group, const Loads& loads,
                                   const Loads& booked) {
  Figures sizes;
  Figures free_memory;
  Figures free_compute;
  std::size_t large = 0;
  std::size_t healthy = 0;
  std::size_t roomy = 0;
  std::size_t uncapped = 0;
  std::size_t fitting = 0;
  for (const std::size_t i : group.allowed) {
    const Card& card = input.node.cards[i];
    sizes.push_back(card.size.count());
    if (TakesPods(card)) free_memory.push_back((card.size - booked[i].memory).count());
    if (loads[i].memory > card.size) continue;
    ++large;
    if (!TakesPods(card)) continue;
    ++healthy;
    if (booked[i].memory + loads[i].memory > card.size) continue;
    free_compute.push_back(std::max<std::int64_t>(100 - booked[i].compute, 0));
    roomy += booked[i].compute + loads[i].compute <= 100 ? 1 : 0;
    uncapped += Holds(card, booked[i] + loads[i]) ? 1 : 0;
    fitting += Admits(card, booked[i], group, loads[i]) ? 1 : 0;
  }
  if (fitting >= group.cards) return std::nullopt;

  const auto refuse = [&](Cause cause, std::int64_t most) {
    Refusal refusal{.reason = Asked(input, group, loads.front()), .most = most};
    refusal.reason.cause = cause;
    return refusal;
  };
  if (sizes.size() < group.cards) return refuse(Cause::kTooFewCards, std::ssize(sizes));
  if (large < group.cards) return refuse(Cause::kCardsTooSmall, NthLargest(sizes, group.cards));
  if (healthy < group.cards) return refuse(Cause::kCardsUnhealthy, 0);
  if (free_compute.size() < group.cards) {
    if (input.request.is_exclusive) return refuse(Cause::kNoIdleCard, 0);
    return refuse(Cause::kMemoryTaken, NthLargest(free_memory, group.cards));
  }
  if (roomy < group.cards) return refuse(Cause::kComputeTaken, NthLargest(free_compute, group.cards));
  if (uncapped < group.cards) {
    return refuse(Cause::kPodsCapped,
                  std::ranges::max_element(input.node.cards, {}, &Card::most_pods)->most_pods);
  }
  return refuse(group.sharing == Sharing::kNone ? Cause::kNoIdleCard : Cause::kNoComputeLeft, 0);
}

Refusal WhyUnsuited(const ContainerRequest& container) {
  if (container.is_isolated) {
    return RefusalOf(Cause::kNoMig,
                     Flaw("needs a MIG instance, but no card has MIG devices or is set up for MIG on demand",
                          "ask an operator to put a card in MIG mode, and to create devices on it or list it "
                          "in the agent's --mig-on-demand"));
  }
  if (container.cards > 1) {
    return RefusalOf(
        Cause::kOnlyMig,
        Flaw(fmt::format(
                 "needs {} cards that are not in MIG mode, because CUDA gives a process only one MIG device",
                 container.cards),
             "ask for one card, or ask an operator to turn MIG off on more"));
  }
  return RefusalOf(Cause::kOnlyMig,
                   Flaw("needs a card that pods can share, but the cards are set up for MIG on demand",
                        "annotate the pod gpuslice.io/isolation: mig"));
}

std::optional<Refusal> WhyNeverLinked(const SearchInput& input) {
  if (!input.links || !LinkedSets::HasRules(input.request)) return std::nullopt;
  for (const ContainerGroup& group : input.groups) {
    if (group.allowed.size() < group.cards || input.links->HasSet(group.allowed, group.cards)) continue;
    return RefusalOf(
        Cause::kNoLinkedCards,
        Flaw(NeedsLinks(input.request, group) + ", but there is no such set of cards",
             fmt::format("ask for fewer cards, or remove the annotation {}",
                         input.request.needs_nvlink ? "gpuslice.io/links" : "nvidia.com/numa-bind")));
  }
  return std::nullopt;
}

std::optional<Refusal> WhyNotLinkedNow(const SearchInput& input, const std::vector<Loads>& loads,
                                       const Loads& booked) {
  if (!input.links || !LinkedSets::HasRules(input.request)) return std::nullopt;
  for (const auto& [group, on_cards] : std::views::zip(input.groups, loads)) {
    CardList roomy;
    for (const std::size_t card : group.allowed) {
      if (Admits(input.node.cards[card], booked[card], group, on_cards[card])) roomy.push_back(card);
    }
    if (input.links->HasSet(roomy, group.cards)) continue;
    return RefusalOf(Cause::kLinkedCardsTaken,
                     Flaw(NeedsLinks(input.request, group) + ", but the cards that have room are not",
                          "wait for a pod to end"));
  }
  return std::nullopt;
}

Totals CompareTotals(const SearchInput& input, const Loads& booked) {
  Bytes smallest_card(Bytes::kMost);
  Bytes most_free;
  Bytes all_free;
  for (const std::size_t i : input.cards) {
    const Card& card = input.node.cards[i];
    const Bytes free = TakesPods(card) ? card.size - booked[i].memory : Bytes();
    smallest_card = std::min(smallest_card, card.size);
    most_free = std::max(most_free, free);
    all_free += free;
  }
  const Bytes needed = TotalMemory(input.request, smallest_card, input.node.units);
  return {
      .refusal = {.reason = {.cause = Cause::kNoArrangement, .memory = needed}, .most = most_free.count()},
      .too_little = needed > all_free};
}

}  // namespace gpuslice
