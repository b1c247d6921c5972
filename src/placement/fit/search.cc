#include "placement/fit/search.h"

#include <iterator>
#include <ranges>
#include <tuple>
#include <utility>

namespace gpuslice {
namespace {

// Of a set of cards for one group. A card with no compute left is the last resort.
using SetRank = std::tuple<int, LinkedSets::Rank, Bytes, double>;

struct CardRank {
  bool has_no_compute = false;
  Bytes growth;
  double cost = 0;
};

// `ranks` has an entry for each of the node's cards.
SetRank RankOfSet(const CardList& set, std::span<const CardRank> ranks, const LinkedSets::Rank& by_links) {
  SetRank rank(0, by_links, Bytes(), 0);
  for (const std::size_t card : set) {
    std::get<0>(rank) += ranks[card].has_no_compute ? 1 : 0;
    std::get<2>(rank) += ranks[card].growth;
    std::get<3>(rank) += ranks[card].cost;
  }
  return rank;
}

// Among the idle cards that are like `best`, the one that leaves the linked sets most whole.
std::size_t LeastLinked(std::size_t best, const SearchInput& input, const LinkedSets& links,
                        const Loads& booked) {
  if (booked[best] != Load{}) return best;
  const Card& like = input.node.cards[best];
  double least = links.Loss({best}, booked);
  for (const std::size_t card : input.groups.front().allowed) {
    const Card& it = input.node.cards[card];
    if (least == 0 || booked[card] != Load{} || !TakesPods(it) || it.size != like.size ||
        it.model != like.model)
      continue;
    if (const double loss = links.Loss({card}, booked); loss < least) {
      least = loss;
      best = card;
    }
  }
  return best;
}

CardList BestLinkedOf(const CardList& cards, const SearchInput& input, const LinkedSets& links,
                      const Loads& loads, const Occupancy& occupancy, const Scorer& scorer) {
  const std::size_t count = input.groups.front().cards;
  const Loads& booked = occupancy.booked;
  const bool some_lack_compute =
      std::ranges::any_of(cards, [&](std::size_t card) { return HasNoComputeLeft(booked[card]); });
  if (!some_lack_compute && links.BestSets(cards, count, booked).size() == 1)
    return links.BestSets(cards, count, booked).front();

  absl::InlinedVector<CardRank, 8> ranks(loads.size());
  for (const std::size_t card : cards) {
    ranks[card] = {.has_no_compute = HasNoComputeLeft(booked[card]),
                   .growth = loads[card].memory,
                   .cost = scorer.CardCost(occupancy, card, loads[card])};
  }
  CardList best;
  SetRank best_rank;
  const auto consider = [&](const CardList& set, const LinkedSets::Rank& by_links) {
    const SetRank rank = RankOfSet(set, ranks, by_links);
    if (!best.empty() && !(rank < best_rank)) return;
    best = set;
    best_rank = rank;
  };
  if (some_lack_compute) {
    links.ForEachSet(cards, count, [&](const CardList& set) { consider(set, links.RankOf(set, booked)); });
  } else {
    for (const CardList& set : links.BestSets(cards, count, booked)) consider(set, {});
  }
  return best;
}

class Search {
 public:
  Search(const SearchInput& input, const std::vector<ContainerGroup>& groups, const Occupancy& occupancy,
         const Scorer& scorer, SearchBudget& budget)
      : request_(input.request),
        node_(input.node),
        links_(input.links),
        groups_(groups),
        occupancy_(occupancy),
        scorer_(scorer),
        budget_(budget),
        occupants_(node_.cards.size()) {}

  std::expected<Arrangement, SearchFailure> Run() && {
    if (PlaceFrom(0)) return std::move(occupants_);
    return std::unexpected(gave_up_ ? SearchFailure::kTooLong : SearchFailure::kNoArrangement);
  }

 private:
  struct Option {
    std::size_t card = 0;
    std::vector<std::size_t> occupants;  // With the group added.
    CardRank rank;                       // Its growth is that of the pod's peak on the card.
    double link_loss = 0;
  };

  [[nodiscard]] Load Peak(std::size_t card, const std::vector<std::size_t>& containers) const {
    return PeakLoad(request_, containers, node_.cards[card].size, node_.units);
  }

  [[nodiscard]] Loads BookedSoFar() const {
    Loads booked = occupancy_.booked;
    for (std::size_t card = 0; card < booked.size(); ++card)
      booked[card] = booked[card] + Peak(card, occupants_[card]);
    return booked;
  }

  // The cards that can take the group, best first. Growth comes before cost so that an init container
  // reuses the room that its pod books anyway. A card with no compute left is the last resort.
  [[nodiscard]] std::vector<Option> OptionsFor(const ContainerGroup& group) const {
    std::vector<Option> options;
    for (const std::size_t card : group.allowed) {
      Option option{.card = card};
      std::ranges::merge(occupants_[card], group.containers, std::back_inserter(option.occupants));
      const Load after = Peak(card, option.occupants);
      if (!Admits(node_.cards[card], occupancy_.booked[card], group, after)) continue;
      const Bytes growth = after.memory - Peak(card, occupants_[card]).memory;
      option.rank = {.has_no_compute = growth > Bytes() && HasNoComputeLeft(occupancy_.booked[card]),
                     .growth = growth,
                     .cost = scorer_.CardCost(occupancy_, card, after)};
      if (links_) option.link_loss = links_->Loss({card}, BookedSoFar());
      options.push_back(std::move(option));
    }
    std::ranges::stable_sort(options, {}, [&](const Option& o) {
      return std::tuple(o.rank.has_no_compute, o.rank.growth, o.rank.cost, o.link_loss);
    });
    return options;
  }

  // Whether whatever fits on one of the two cards would fit on the other.
  [[nodiscard]] bool Interchangeable(std::size_t a, std::size_t b) const {
    const auto tells_apart = [&](const ContainerGroup& it) {
      return std::ranges::contains(it.allowed, a) != std::ranges::contains(it.allowed, b);
    };
    if (LinkedSets::HasRules(request_) || node_.cards[a].size != node_.cards[b].size ||
        std::ranges::any_of(groups_, tells_apart))
      return false;
    if (only_sums_matter_)
      return occupancy_.booked[a] + Peak(a, occupants_[a]) == occupancy_.booked[b] + Peak(b, occupants_[b]);
    return occupancy_.booked[a] == occupancy_.booked[b] && occupants_[a] == occupants_[b];
  }

  // NOLINTBEGIN(misc-no-recursion): the depth is the number of cards that the pod's containers ask for.
  bool PlaceFrom(std::size_t group) {
    if (group == groups_.size()) return true;
    std::vector<Option> options = OptionsFor(groups_[group]);
    if (links_ && groups_[group].cards > 1) {
      if (ChooseLinked(group, options, *links_)) return true;
      // On a large node only some sets were tried, and any set will do for a pod with no rules.
      if (gave_up_ || LinkedSets::HasRules(request_)) return false;
    }
    return Choose(group, options, 0, groups_[group].cards);
  }

  bool ChooseLinked(std::size_t group, std::vector<Option>& options, const LinkedSets& links) {
    CardList cards;
    std::vector<CardRank> ranks(node_.cards.size());
    for (const Option& option : options) {
      cards.push_back(option.card);
      ranks[option.card] = option.rank;
    }
    std::ranges::sort(cards);
    const Loads booked = BookedSoFar();
    std::vector<std::pair<SetRank, CardList>> sets;
    links.ForEachSet(cards, groups_[group].cards, [&](const CardList& set) {
      sets.emplace_back(RankOfSet(set, ranks, links.RankOf(set, booked)), set);
    });
    std::ranges::sort(sets);
    for (const CardList& set : std::views::values(sets)) {
      const auto exchange = [&] {
        for (const std::size_t card : set)
          std::swap(occupants_[card], std::ranges::find(options, card, &Option::card)->occupants);
      };
      exchange();
      if (PlaceFrom(group + 1)) return true;
      exchange();
      gave_up_ = gave_up_ || !budget_.Allows(++retreats_);
      if (gave_up_) return false;
    }
    return false;
  }

  bool Choose(std::size_t group, std::vector<Option>& options, std::size_t first, std::size_t wanted) {
    if (wanted == 0) return PlaceFrom(group + 1);
    for (std::size_t i = first; i + wanted <= options.size(); ++i) {
      Option& option = options[i];
      if (i > first && Interchangeable(options[i - 1].card, option.card)) continue;

      std::swap(occupants_[option.card], option.occupants);
      if (Choose(group, options, i + 1, wanted - 1)) return true;
      std::swap(occupants_[option.card], option.occupants);
      gave_up_ = gave_up_ || !budget_.Allows(++retreats_);
      if (gave_up_) return false;
    }
    return false;
  }
  // NOLINTEND(misc-no-recursion)

  const Request& request_;
  const Node& node_;
  const std::optional<LinkedSets>& links_;
  const std::vector<ContainerGroup>& groups_;
  const Occupancy& occupancy_;
  const Scorer& scorer_;
  SearchBudget& budget_;
  // Unless the room of an init container or of an exclusive pod is reused, a container minds what other pods
  // have booked, or pods are capped.
  const bool only_sums_matter_ =
      !request_.is_exclusive &&
      std::ranges::all_of(request_.containers,
                          [](const ContainerRequest& container) {
                            return container.role != Role::kInit && container.sharing == Sharing::kAny;
                          }) &&
      std::ranges::all_of(node_.cards, [](const Card& card) { return card.most_pods == Card::kAnyNumber; });
  Arrangement occupants_;
  int retreats_ = 0;
  bool gave_up_ = false;
};

}  // namespace

std::expected<Arrangement, SearchFailure> Arrange(const SearchInput& input, const Occupancy& occupancy,
                                                  const Scorer& scorer, SearchBudget& budget) {
  Bytes largest_card;
  for (const std::size_t card : input.cards)
    largest_card = std::max(largest_card, input.node.cards[card].size);
  std::vector<ContainerGroup> groups = input.groups;
  std::ranges::stable_sort(groups, std::greater(), [&](const ContainerGroup& group) {
    return std::pair(PeakLoad(input.request, group.containers, largest_card, input.node.units), group.cards);
  });
  return Search(input, groups, occupancy, scorer, budget).Run();
}

bool HasCardsFor(const SearchInput& input, const Loads& loads, const Occupancy& occupancy) {
  const ContainerGroup& group = input.groups.front();
  std::size_t found = 0;
  return std::ranges::any_of(group.allowed, [&](std::size_t card) {
    return Admits(input.node.cards[card], occupancy.booked[card], group, loads[card]) &&
           ++found == group.cards;
  });
}

CardList BestCardsFor(const SearchInput& input, const Loads& loads, const Occupancy& occupancy,
                      const Scorer& scorer) {
  const ContainerGroup& group = input.groups.front();
  CardList cards;
  for (const std::size_t card : group.allowed) {
    const bool repeats_the_last = group.cards == 1 && input.cards_are_alike && !cards.empty() &&
                                  occupancy.booked[card] == occupancy.booked[cards.back()];
    if (!repeats_the_last && Admits(input.node.cards[card], occupancy.booked[card], group, loads[card])) {
      cards.push_back(card);
    }
  }
  if (cards.size() < group.cards) return {};
  if (input.links && group.cards > 1)
    return BestLinkedOf(cards, input, *input.links, loads, occupancy, scorer);
  if (!input.links && cards.size() == group.cards) return cards;

  const auto rank = [&](std::size_t card) {
    return std::tuple(HasNoComputeLeft(occupancy.booked[card]), loads[card].memory,
                      scorer.CardCost(occupancy, card, loads[card]), card);
  };
  if (group.cards == 1) {
    const std::size_t best = std::get<3>(std::ranges::min(cards | std::views::transform(rank)));
    return {input.links ? LeastLinked(best, input, *input.links, occupancy.booked) : best};
  }
  absl::InlinedVector<decltype(rank(0)), 8> ranks;
  for (const std::size_t card : cards) ranks.push_back(rank(card));
  std::ranges::sort(ranks);
  cards.resize(group.cards);
  for (std::size_t i = 0; i < group.cards; ++i) cards[i] = std::get<3>(ranks[i]);
  return cards;
}

}  // namespace gpuslice
