#include "placement/fit/place.h"

#include <cmath>

#include "model/isolation.h"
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
    const CardChoice* choice = ChoiceOf(group, input.request);
    if (choice == nullptr || group.allowed.size() == input.cards.size()) continue;
    add(choice->is_confined ? "the allocation of a claim that other pods use"
                            : "its claim's selectors and constraints");
  }
  return rules;
}

std::optional<Refusal> WhyHopeless(const SearchInput& input) {
  using enum Refusal::Cause;
  if (!input.request.flaw.empty()) return RefusalOf(kFlawedRequest, input.request.flaw);
  if (IsIsolated(input.request) && std::ranges::any_of(input.request.containers, &ContainerRequest::IsClaim))
    return RefusalOf(kFlawedRequest, FlawOfIsolatedClaim());
  if (!input.node.fault.empty()) return RefusalOf(kNodeFault, input.node.fault);
  if (input.node.cards.empty()) return RefusalOf(kNoAgent);
  if (input.cards.empty() || std::ranges::any_of(input.groups, &CardList::empty, &ContainerGroup::allowed))
    return RefusalOf(kNoCardSelected, RulesAgainstCards(input));
  return std::nullopt;
}

// Leaves each group the cards that suit it, and says why if that is what it lacks.
std::optional<Refusal> KeepSuitedCards(SearchInput& input) {
  for (ContainerGroup& group : input.groups) {
    const ContainerRequest& container = input.request.containers[group.containers.front()];
    const std::size_t before = group.allowed.size();
    const auto unsuited = std::ranges::remove_if(
        group.allowed, [&](std::size_t card) { return !Suits(input.node.cards[card], container); });
    group.allowed.erase(unsuited.begin(), unsuited.end());
    if (container.is_isolated ? group.allowed.empty()
                              : group.allowed.size() < group.cards && before >= group.cards)
      return WhyUnsuited(container);
  }
  return std::nullopt;
}

// What a container's cards being all joined by NVLink takes off its node's cost.
double NvlinkBonus(const LinkedSets& links, const CardList& cards) {
  // In MiB. Each outweighs whatever comes after it.
  constexpr double kJoined = 1e8;
  constexpr double kBestJoined = 1e7;
  return links.NvlinkQuality(cards)
      .transform([](double quality) { return kJoined + (kBestJoined * quality); })
      .value_or(0);
}

double NvlinkBonus(const SearchInput& input, const Arrangement& arrangement) {
  if (!input.links) return 0;
  double bonus = 0;
  for (const ContainerGroup& group : input.groups) {
    CardList cards;
    for (std::size_t card = 0; card < arrangement.size(); ++card) {
      if (std::ranges::contains(arrangement[card], group.containers.front())) cards.push_back(card);
    }
    bonus += NvlinkBonus(*input.links, cards);
  }
  return bonus;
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
  hopeless_ = WhyHopeless(input_).or_else([&] { return KeepSuitedCards(input_); });
  if (hopeless_) return;
  scorer_ = ScorerFor(request, node_class, policy);
  if (IsIsolated(request)) {
    hopeless_ = mig_.emplace(input_).WhyNever();
    return;
  }
  if (LinkedSets::Matter(request, node_class)) {
    input_.links.emplace(request, node_class);
    hopeless_ = WhyNeverLinked(input_);
  }
  input_.cards_are_alike = std::ranges::all_of(node_class.cards, [&](const Card& card) {
    return card.size == node_class.cards.front().size && card.model == node_class.cards.front().model;
  });
  for (const ContainerGroup& group : input_.groups) {
    Loads& loads = loads_.emplace_back();
    for (const Card& card : node_class.cards)
      loads.push_back(PeakLoad(request, group.containers, card.size, node_class.units));
  }
}

std::optional<Refusal> Placer::WhyNot(const Occupancy& occupancy, SearchBudget& budget) const {
  if (hopeless_) return hopeless_;
  if (mig_) {
    auto choice = mig_->Choose(occupancy, budget);
    return choice ? std::nullopt : std::optional(NamingSelectors(std::move(choice.error())));
  }
  if (loads_.size() == 1 && !LinkedSets::HasRules(input_.request) &&
      HasCardsFor(input_, loads_.front(), occupancy))
    return std::nullopt;
  auto arrangement = Choose(occupancy, budget);
  return arrangement ? std::nullopt : std::optional(std::move(arrangement.error()));
}

std::optional<double> Placer::Cost(const Occupancy& occupancy, SearchBudget& budget) const {
  if (hopeless_) return std::nullopt;
  if (mig_) {
    const auto choice = mig_->Choose(occupancy, budget);
    return choice ? std::optional(CostOf(occupancy, choice->charge)) : std::nullopt;
  }
  if (loads_.size() > 1) {
    const auto arrangement = Choose(occupancy, budget);
    if (!arrangement) return std::nullopt;
    return CostOf(occupancy, ChargeFor(*arrangement)) - NvlinkBonus(input_, *arrangement);
  }
  const CardList cards =
      loads_.empty() ? CardList() : BestCardsFor(input_, loads_.front(), occupancy, *scorer_);
  if (cards.empty() && !loads_.empty()) return std::nullopt;
  Loads charge(occupancy.booked.size());
  for (const std::size_t card : cards) charge[card] = loads_.front()[card];
  return CostOf(occupancy, charge);
}

double Placer::CostOf(const Occupancy& occupancy, const Loads& charge) const {
  if (mig_ && input_.request.among_nodes == Preference::kNone) return mig_->CostOf(occupancy.booked, charge);
  double cost = scorer_->NodeCost(occupancy, charge);
  if (input_.links) cost += LinkCost(*input_.links, occupancy.booked, charge);
  for (std::size_t card = 0; card < charge.size(); ++card) {
    // Above any policy's costs, and in their order. Adding a constant that large would round them away.
    if (charge[card].pods > 0 && HasNoComputeLeft(occupancy.booked[card]))
      return 1e30 * (100 + std::asinh(cost));
  }
  return cost;
}

// A charge does not show which cards go together for a pod of several groups, so Cost adds their bonus.
double Placer::LinkCost(const LinkedSets& links, const Loads& booked, const Loads& charge) const {
  constexpr double kBrokenPair = 0.1;  // In cards.
  CardList taken;
  for (std::size_t card = 0; card < charge.size(); ++card) {
    if (charge[card].pods > 0) taken.push_back(card);
  }
  if (taken.empty()) return 0;
  const double loss = scorer_->HasAdditiveCosts() ? links.Loss(taken, booked) : 0;
  return (kBrokenPair * loss * Mebibytes(input_.node.cards[taken.front()].size)) -
         (input_.groups.size() == 1 ? NvlinkBonus(links, taken) : 0);
}

std::expected<Fit, Refusal> Placer::PlaceIsolated(const MigSearch& search, const Node& node,
                                                  const Occupancy& occupancy, SearchBudget& budget) const {
  auto choice = search.Choose(occupancy, budget);
  if (!choice) return std::unexpected(NamingSelectors(std::move(choice.error())));
  Fit fit{.placement = {.units = node.units, .is_exclusive = true}, .charge = std::move(choice->charge)};
  for (const auto& [group, instance] : choice->by_group) {
    const std::string& card = node.cards[instance->card].id;
    for (const std::size_t position : input_.groups[group].containers) {
      fit.placement.cards[input_.request.containers[position].name].push_back(
          instance->start
              ? InstanceId({.card = card, .profile = instance->profile, .start = *instance->start})
              : card);
    }
  }
  return fit;
}

std::expected<Fit, Refusal> Placer::Place(const Node& node, const Occupancy& occupancy,
                                          SearchBudget& budget) const {
  if (hopeless_) return std::unexpected(*hopeless_);
  if (mig_) return PlaceIsolated(*mig_, node, occupancy, budget);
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
  if (auto refusal = WhyNotLinkedNow(input_, loads_, occupancy.booked))
    return std::unexpected(NamingSelectors(std::move(*refusal)));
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
  const auto takes = [&](const ContainerRequest& container, const std::string& id) {
    const std::optional<std::size_t> position = FindCard(node, id);
    if (!position) return false;
    const Card& card = node.cards[*position];
    const Load load = charge[*position];
    if (ParseInstanceId(id)) {
      return (load.slices & card.mig.foreign_slices) == 0 &&
             TakesLoad(card, {.all = booked[*position]}, load, Sharing::kAny);
    }
    const bool is_kept_apart =
        !container.is_isolated || (located.is_exclusive && card.mig.kind == Mig::Kind::kDevice);
    return Suits(card, container) && is_kept_apart &&
           TakesLoad(card, {.all = booked[*position], .earlier = earlier[*position]}, load,
                     container.sharing);
  };
  return std::ranges::all_of(request.containers, [&](const ContainerRequest& container) {
    const auto ids = located.cards.find(container.name);
    return ids == located.cards.end() ||
           std::ranges::all_of(ids->second, [&](const std::string& id) { return takes(container, id); });
  });
}

}  // namespace gpuslice
