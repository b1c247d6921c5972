#include "placement/fit/place.h"

#include <cmath>

#include "placement/fit/shortage.h"

namespace gpuslice {
namespace {

const CardChoice* ChoiceOf(const ContainerGroup& group, const Request& request) {
  return request.containers[group.containers.front()].choice.get();
}

// What leaves some of the node's cards out, or "".
std::string RulesAgainstCards(const SearchInput& input) {
  std::string rules;
  const auto add = [&](const std::string& rule) {
    if (!rules.contains(rule)) rules += (rules.empty() ? "" : " and ") + rule;
  };
  for (const Selector& selector : input.request.selectors) {
    if (input.cards.size() < input.node.cards.size()) add(selector.annotation);
  }
  for (const ContainerGroup& group : input.groups) {
    if (group.allowed.size() == input.cards.size()) continue;
    add(ChoiceOf(group, input.request)->is_confined ? "the allocation of a claim that other pods use"
                                                    : "its claim's selectors and constraints");
  }
  return rules;
}

std::optional<Refusal> WhyHopeless(const SearchInput& input) {
  using enum Refusal::Cause;
  if (!input.request.flaw.empty()) return RefusalOf(kFlawedRequest, input.request.flaw);
  if (!input.node.fault.empty()) return RefusalOf(kNodeFault, input.node.fault);
  if (input.node.cards.empty()) return RefusalOf(kNoAgent);
  if (input.cards.empty() || std::ranges::any_of(input.groups, &CardList::empty, &ContainerGroup::allowed))
    return RefusalOf(kNoCardSelected, RulesAgainstCards(input));
  return std::nullopt;
}

}  // namespace

Placer::Placer(const Request& request, const Node& node_class, const Policy& policy)
    : input_{.request = request, .node = node_class, .groups = GroupsOf(request)} {
  for (std::size_t card = 0; card < node_class.cards.size(); ++card) {
    if (Allow(request.selectors, node_class.cards[card])) input_.cards.push_back(card);
  }
  for (ContainerGroup& group : input_.groups) {
    const CardChoice* choice = ChoiceOf(group, request);
    for (const std::size_t card : input_.cards) {
      if (choice == nullptr || choice->Allows(node_class, node_class.cards[card]))
        group.allowed.push_back(card);
    }
  }
  rules_against_cards_ = RulesAgainstCards(input_);
  hopeless_ = WhyHopeless(input_);
  if (hopeless_) return;
  input_.cards_are_alike = std::ranges::all_of(node_class.cards, [&](const Card& card) {
    return card.size == node_class.cards.front().size && card.model == node_class.cards.front().model;
  });
  for (const ContainerGroup& group : input_.groups) {
    Loads& loads = loads_.emplace_back();
    for (const Card& card : node_class.cards)
      loads.push_back(PeakLoad(request, group.containers, card.size, node_class.units));
  }
  scorer_ = ScorerFor(request, node_class, policy);
}

std::optional<Refusal> Placer::WhyNot(const Occupancy& occupancy, SearchBudget& budget) const {
  if (hopeless_) return hopeless_;
  if (loads_.size() == 1 && HasCardsFor(input_, loads_.front(), occupancy)) return std::nullopt;
  auto arrangement = Choose(occupancy, budget);
  return arrangement ? std::nullopt : std::optional(std::move(arrangement.error()));
}

std::optional<double> Placer::Cost(const Occupancy& occupancy, SearchBudget& budget) const {
  if (hopeless_) return std::nullopt;
  if (loads_.size() > 1) {
    const auto arrangement = Choose(occupancy, budget);
    if (!arrangement) return std::nullopt;
    return CostOf(occupancy, ChargeFor(*arrangement));
  }
  const CardList cards =
      loads_.empty() ? CardList() : BestCardsFor(input_, loads_.front(), occupancy, *scorer_);
  if (cards.empty() && !loads_.empty()) return std::nullopt;
  Loads charge(occupancy.booked.size());
  for (const std::size_t card : cards) charge[card] = loads_.front()[card];
  return CostOf(occupancy, charge);
}

double Placer::CostOf(const Occupancy& occupancy, const Loads& charge) const {
  const double cost = scorer_->NodeCost(occupancy, charge);
  for (std::size_t card = 0; card < charge.size(); ++card) {
    // Above any policy's costs, and in their order. Adding a constant that large would round them away.
    if (charge[card].pods > 0 && HasNoComputeLeft(occupancy.booked[card]))
      return 1e30 * (100 + std::asinh(cost));
  }
  return cost;
}

std::expected<Fit, Refusal> Placer::Place(const Node& node, const Occupancy& occupancy,
                                          SearchBudget& budget) const {
  if (hopeless_) return std::unexpected(*hopeless_);
  return Choose(occupancy, budget).transform([&](const Arrangement& arrangement) {
    Fit fit{.placement = {.units = node.units, .is_exclusive = input_.request.is_exclusive},
            .charge = ChargeFor(arrangement)};
    for (std::size_t card = 0; card < node.cards.size(); ++card) {
      for (const std::size_t position : arrangement[card]) {
        fit.placement.cards[input_.request.containers[position].name].push_back(node.cards[card].id);
      }
    }
    return fit;
  });
}

std::expected<Arrangement, Refusal> Placer::Choose(const Occupancy& occupancy, SearchBudget& budget) const {
  for (std::size_t group = 0; group < loads_.size(); ++group) {
    if (auto refusal = RefuseAlone(input_, input_.groups[group], loads_[group], occupancy.booked)) {
      return std::unexpected(NamingSelectors(std::move(*refusal)));
    }
  }
  const Totals totals = CompareTotals(input_, occupancy.booked);
  if (totals.too_little) return std::unexpected(NamingSelectors(totals.refusal));
  return Arrange(input_, occupancy, *scorer_, budget).transform_error([&](SearchFailure failure) {
    return NamingSelectors(failure == SearchFailure::kTooLong ? RefusalOf(Refusal::Cause::kSearchTooLong)
                                                              : totals.refusal);
  });
}

Loads Placer::ChargeFor(const Arrangement& arrangement) const {
  Loads charge;
  for (std::size_t card = 0; card < arrangement.size(); ++card) {
    charge.push_back(
        PeakLoad(input_.request, arrangement[card], input_.node.cards[card].size, input_.node.units));
  }
  return charge;
}

Refusal Placer::NamingSelectors(Refusal refusal) const {
  refusal.reason.selectors = rules_against_cards_;
  return refusal;
}

std::expected<Fit, Refusal> Place(const Request& request, const Node& node, const Loads& booked,
                                  const Policy& policy, SearchBudget& budget) {
  return Placer(request, node, policy).Place(node, {.booked = booked}, budget);
}

bool FitsAsPlaced(const Request& request, const Placement& located, const Node& node, const Loads& booked,
                  const Loads& earlier) {
  const Loads charge = ChargeOf(request, located, node);
  return std::ranges::all_of(request.containers, [&](const ContainerRequest& container) {
    const auto ids = located.cards.find(container.name);
    return ids == located.cards.end() || std::ranges::all_of(ids->second, [&](const std::string& id) {
             const std::optional<std::size_t> card = FindCard(node, id);
             return card && TakesLoad(node.cards[*card], {.all = booked[*card], .earlier = earlier[*card]},
                                      charge[*card], container.sharing);
           });
  });
}

}  // namespace gpuslice
