#include "placement/fit/place.h"

#include "placement/fit/shortage.h"

namespace gpuslice {
namespace {

std::string AnnotationsOf(const std::vector<Selector>& selectors) {
  std::string annotations;
  for (const Selector& selector : selectors) {
    annotations += (annotations.empty() ? "" : " and ") + selector.annotation;
  }
  return annotations;
}

std::optional<Refusal> WhyHopeless(const Puzzle& puzzle) {
  using enum Refusal::Cause;
  if (!puzzle.request.flaw.empty()) return RefusalOf(kFlawedRequest, puzzle.request.flaw);
  if (!puzzle.node.fault.empty()) return RefusalOf(kNodeFault, puzzle.node.fault);
  if (puzzle.node.cards.empty()) return RefusalOf(kNoAgent);
  if (puzzle.cards.empty()) return RefusalOf(kNoCardSelected, AnnotationsOf(puzzle.request.selectors));
  return std::nullopt;
}

}  // namespace

Placer::Placer(const Request& request, const Node& make, const Policy& policy)
    : puzzle_{.request = request, .node = make, .groups = GroupsOf(request)} {
  for (std::size_t card = 0; card < make.cards.size(); ++card) {
    if (Allow(request.selectors, make.cards[card])) puzzle_.cards.push_back(card);
  }
  hopeless_ = WhyHopeless(puzzle_);
  if (hopeless_) return;
  puzzle_.cards_are_alike = std::ranges::all_of(make.cards, [&](const Card& card) {
    return card.size == make.cards.front().size && card.model == make.cards.front().model;
  });
  for (const Group& group : puzzle_.groups) {
    Loads& loads = loads_.emplace_back();
    for (const Card& card : make.cards)
      loads.push_back(PeakLoad(request, group.containers, card.size, make.units));
  }
  appraiser_ = AppraiserFor(request, make, policy);
}

std::optional<Refusal> Placer::WhyNot(const Room& room, SearchBudget& budget) const {
  if (hopeless_) return hopeless_;
  if (loads_.size() == 1 && HasCardsFor(puzzle_, loads_.front(), room)) return std::nullopt;
  auto arrangement = Choose(room, budget);
  return arrangement ? std::nullopt : std::optional(std::move(arrangement.error()));
}

std::optional<double> Placer::Cost(const Room& room, SearchBudget& budget) const {
  if (hopeless_) return std::nullopt;
  if (loads_.size() > 1) {
    const auto arrangement = Choose(room, budget);
    if (!arrangement) return std::nullopt;
    return appraiser_->NodeCost(room, ChargeFor(*arrangement));
  }
  const CardList cards =
      loads_.empty() ? CardList() : BestCardsFor(puzzle_, loads_.front(), room, *appraiser_);
  if (cards.empty() && !loads_.empty()) return std::nullopt;
  Loads charge(room.booked.size());
  for (const std::size_t card : cards) charge[card] = loads_.front()[card];
  return appraiser_->NodeCost(room, charge);
}

std::expected<Fit, Refusal> Placer::Place(const Node& node, const Room& room, SearchBudget& budget) const {
  if (hopeless_) return std::unexpected(*hopeless_);
  return Choose(room, budget).transform([&](const Arrangement& arrangement) {
    Fit fit{.placement = {.units = node.units}, .charge = ChargeFor(arrangement)};
    for (std::size_t card = 0; card < node.cards.size(); ++card) {
      for (const std::size_t position : arrangement[card]) {
        fit.placement.cards[puzzle_.request.containers[position].name].push_back(node.cards[card].id);
      }
    }
    return fit;
  });
}

std::expected<Arrangement, Refusal> Placer::Choose(const Room& room, SearchBudget& budget) const {
  for (std::size_t group = 0; group < loads_.size(); ++group) {
    if (auto refusal = RefuseAlone(puzzle_, puzzle_.groups[group], loads_[group], room.booked)) {
      return std::unexpected(NamingSelectors(std::move(*refusal)));
    }
  }
  const Totals totals = CompareTotals(puzzle_, room.booked);
  if (totals.too_little) return std::unexpected(NamingSelectors(totals.refusal));
  return Arrange(puzzle_, room, *appraiser_, budget).transform_error([&](SearchFailure failure) {
    return NamingSelectors(failure == SearchFailure::kTooLong ? RefusalOf(Refusal::Cause::kSearchTooLong)
                                                              : totals.refusal);
  });
}

Loads Placer::ChargeFor(const Arrangement& arrangement) const {
  Loads charge;
  for (std::size_t card = 0; card < arrangement.size(); ++card) {
    charge.push_back(
        PeakLoad(puzzle_.request, arrangement[card], puzzle_.node.cards[card].size, puzzle_.node.units));
  }
  return charge;
}

Refusal Placer::NamingSelectors(Refusal refusal) const {
  if (puzzle_.cards.size() < puzzle_.node.cards.size()) {
    refusal.reason.selectors = AnnotationsOf(puzzle_.request.selectors);
  }
  return refusal;
}

std::expected<Fit, Refusal> Place(const Request& request, const Node& node, const Loads& booked,
                                  const Policy& policy, SearchBudget& budget) {
  return Placer(request, node, policy).Place(node, {.booked = booked}, budget);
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
