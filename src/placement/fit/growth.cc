#include "placement/fit/growth.h"

#include <fmt/format.h>

#include "model/isolation.h"
#include "placement/fit/refusal.h"

namespace gpuslice {

Flaw WhyNoRoomToResize(const Pod& pod, const Shares& shares, const Node& node, const Loads& others,
                       std::optional<Allowance> allowance) {
  const Placement placement = BelievedPlacement(pod, node);
  const auto has_instance = [](const auto& entry) {
    return std::ranges::any_of(entry.second,
                               [](const std::string& id) { return ParseInstanceId(id).has_value(); });
  };
  if (IsIsolated(pod.request) || std::ranges::any_of(placement.cards, has_instance))
    return FlawOfResizingInstance();
  const Request granted = GrantedRequest(pod, node);
  const Loads before = ChargeOf(granted, placement, node);
  const Loads after = ChargeOf(Resized(granted, shares), placement, node);
  for (const auto& [card, was, is, beside] : std::views::zip(node.cards, before, after, others)) {
    const auto lacks = [&](const std::string& more, const std::string& unbooked, bool may_ever_fit) {
      return Flaw(
          fmt::format("it needs {} more of card {}, which has {} unbooked", more, IndexOf(card), unbooked),
          may_ever_fit ? "ask for less, or wait until another pod on the card ends or shrinks"
                       : "ask for less, because that is more than the whole card");
    };
    if (is.memory > was.memory && beside.memory + is.memory > card.size) {
      return lacks(ToString(is.memory - was.memory), ToString(card.size - beside.memory - was.memory),
                   is.memory <= card.size);
    }
    if (is.compute > was.compute && beside.compute + is.compute > 100) {
      return lacks(fmt::format("{}%", is.compute - was.compute),
                   fmt::format("{}% of its compute", std::max(100 - beside.compute - was.compute, 0)),
                   is.compute <= 100);
    }
  }
  if (!allowance) return {};
  const QuotaUse used = QuotaUseOf(granted, before, node);
  const QuotaUse needed = QuotaUseOf(granted, after, node);
  std::erase_if(allowance->entries, [&](const Allowance::Entry& it) {
    return needed[it.limit.resource] <= used[it.limit.resource];
  });
  const std::optional<Refusal> over = WhyOverQuota(*allowance, needed);
  if (!over) return {};
  const Advice advice = AdviceOn(*over);
  return Flaw("it " + advice.cause + " for this pod", advice.remedy);
}

}  // namespace gpuslice
