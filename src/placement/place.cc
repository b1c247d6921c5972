#include "placement/place.h"

#include <functional>

namespace gpuslice {
namespace {

using Cause = Refusal::Cause;

// The largest figure that `count` of the cards reach.
std::int64_t NthLargest(std::vector<std::int64_t> figures, std::size_t count) {
  if (figures.size() < count) return 0;
  std::ranges::sort(figures, std::greater());
  return figures[count - 1];
}

Refusal::Reason Asked(const Request& request, const Group& group, const Node& node) {
  const Amount::Kind kind = request.containers[group.containers.front()].memory.kind;
  const Load load = PeakLoad(request, group.containers, Bytes(), node.units);
  Refusal::Reason reason{.cards = group.cards, .compute = load.compute};
  if (kind != Amount::Kind::kPercent) reason.memory = load.memory;
  if (kind == Amount::Kind::kPercent)
    reason.percent = request.containers[group.containers.front()].memory.value;
  if (kind == Amount::Kind::kGpushareUnits) reason.counted_in = node.units.gpushare;
  return reason;
}

// Why this group does not fit even with the rest of its pod left out. The first test that too few cards pass
// is the cause, so one that waiting cannot cure is named before one that it can.
std::optional<Refusal> RefuseAlone(const Request& request, const Group& group, const Node& node,
                                   const Loads& booked) {
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> free_memory;
  std::vector<std::int64_t> free_compute;
  std::size_t large = 0;
  std::size_t healthy = 0;
  std::size_t roomy = 0;
  std::size_t fitting = 0;
  for (std::size_t i = 0; i < node.cards.size(); ++i) {
    const Card& card = node.cards[i];
    const Load load = PeakLoad(request, group.containers, card.size, node.units);
    sizes.push_back(card.size.count());
    if (TakesPods(card)) free_memory.push_back((card.size - booked[i].memory).count());
    if (load.memory > card.size) continue;
    ++large;
    if (!TakesPods(card)) continue;
    ++healthy;
    if (booked[i].memory + load.memory > card.size) continue;
    free_compute.push_back(std::max<std::int64_t>(100 - booked[i].compute, 0));
    if (!Holds(card, booked[i] + load)) continue;
    ++roomy;
    fitting += Tolerates(request, group, booked[i]) ? 1 : 0;
  }
  if (fitting >= group.cards) return std::nullopt;

  const auto refuse = [&](Cause cause, std::int64_t most) {
    Refusal refusal{.reason = Asked(request, group, node), .most = most};
    refusal.reason.cause = cause;
    return refusal;
  };
  if (sizes.size() < group.cards) return refuse(Cause::kTooFewCards, std::ssize(sizes));
  if (large < group.cards) return refuse(Cause::kCardsTooSmall, NthLargest(sizes, group.cards));
  if (healthy < group.cards) return refuse(Cause::kCardsUnhealthy, 0);
  if (free_compute.size() < group.cards) {
    return refuse(Cause::kMemoryTaken, NthLargest(free_memory, group.cards));
  }
  if (roomy < group.cards) return refuse(Cause::kComputeTaken, NthLargest(free_compute, group.cards));
  const auto is_alone = [&](std::size_t position) {
    return request.containers[position].sharing == Sharing::kNone;
  };
  return refuse(std::ranges::any_of(group.containers, is_alone) ? Cause::kNoIdleCard : Cause::kNoComputeLeft,
                0);
}

// What the pod needs at its peak, over all its cards, if its whole cards are the node's smallest.
Bytes LeastTotal(const Request& request, const Node& node) {
  const Bytes smallest_card = std::ranges::min_element(node.cards, {}, &Card::size)->size;
  std::vector<std::size_t> all;
  Request flat;
  for (const ContainerRequest& container : request.containers) {
    const Bytes total =
        Resolve(container.memory, smallest_card, node.units) * static_cast<std::int64_t>(container.cards);
    all.push_back(flat.containers.size());
    flat.containers.push_back(
        {.role = container.role, .memory = {.kind = Amount::Kind::kBytes, .value = total.count()}});
  }
  return PeakLoad(flat, all, smallest_card, node.units).memory;
}

std::vector<Bytes> FreeOnHealthyCards(const Node& node, const Loads& booked) {
  std::vector<Bytes> free;
  free.reserve(node.cards.size());
  for (std::size_t i = 0; i < node.cards.size(); ++i) {
    free.push_back(TakesPods(node.cards[i]) ? node.cards[i].size - booked[i].memory : Bytes());
  }
  return free;
}

std::expected<Placement, Refusal> ChooseCards(const Request& request, const Node& node, const Loads& booked,
                                              const Policy& policy, SearchBudget& budget) {
  const std::vector<Group> groups = GroupsOf(request);
  for (const Group& group : groups) {
    if (auto refusal = RefuseAlone(request, group, node, booked)) return std::unexpected(std::move(*refusal));
  }
  const std::vector<Bytes> free = FreeOnHealthyCards(node, booked);
  const Bytes needed = LeastTotal(request, node);
  const Refusal not_together{.reason = {.cause = Cause::kNoArrangement, .memory = needed},
                             .most = std::ranges::max(free).count()};
  if (needed > std::ranges::fold_left(free, Bytes(), std::plus())) return std::unexpected(not_together);
  const auto occupants = Arrange(request, groups, node, booked, policy, budget);
  if (!occupants) {
    return occupants.error() == SearchFailure::kTooLong ? Refuse(Cause::kSearchTooLong)
                                                        : std::unexpected(not_together);
  }

  Placement placement{.units = node.units};
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    for (const std::size_t position : (*occupants)[card]) {
      placement.cards[request.containers[position].name].push_back(node.cards[card].id);
    }
  }
  return placement;
}

std::expected<Placement, Refusal> ChooseSelectedCards(const Request& request, const Node& node,
                                                      const Loads& booked, const Policy& policy,
                                                      SearchBudget& budget) {
  Node selected{.units = node.units};
  Loads booked_on_selected;
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    if (!Allow(request.selectors, node.cards[card])) continue;
    selected.cards.push_back(node.cards[card]);
    booked_on_selected.push_back(booked[card]);
  }
  std::string annotations;
  for (const Selector& selector : request.selectors) {
    annotations += (annotations.empty() ? "" : " and ") + selector.annotation;
  }
  if (selected.cards.empty()) return Refuse(Cause::kNoCardSelected, annotations);
  auto placement = ChooseCards(request, selected, booked_on_selected, policy, budget);
  if (!placement && selected.cards.size() < node.cards.size())
    placement.error().reason.selectors = annotations;
  return placement;
}

}  // namespace

std::expected<Fit, Refusal> Place(const Request& request, const Node& node, const Loads& booked,
                                  const Policy& policy, SearchBudget& budget) {
  if (!request.flaw.empty()) return Refuse(Cause::kFlawedRequest, request.flaw);
  if (!node.fault.empty()) return Refuse(Cause::kNodeFault, node.fault);
  if (node.cards.empty()) return Refuse(Cause::kNoAgent);

  const PodsChoice chosen(request, policy);
  const auto choose = request.selectors.empty() ? ChooseCards : ChooseSelectedCards;
  return choose(request, node, booked, chosen, budget).transform([&](Placement placement) {
    Loads charge = ChargeOf(request, placement, node);
    const double cost = chosen.NodeCost(node, booked, charge);
    return Fit{.placement = std::move(placement), .charge = std::move(charge), .cost = cost};
  });
}

bool FitsAsPlaced(const Node& node, const Loads& booked, const Loads& charge) {
  for (std::size_t i = 0; i < node.cards.size(); ++i) {
    if (charge[i] != Load{} && !(TakesPods(node.cards[i]) && Holds(node.cards[i], booked[i] + charge[i]))) {
      return false;
    }
  }
  return true;
}

}  // namespace gpuslice
