#include "placement/fit/linked_sets.h"

#include <bit>
#include <numeric>
#include <utility>

namespace gpuslice {
namespace {

constexpr std::size_t kMostSetsTried = 70;  // Four cards of eight.
// Past either of these, working out the best division would take too long, and every Loss is 0.
constexpr std::size_t kMostCardsDivided = 16;
constexpr std::size_t kMostCloseSets = 256;
constexpr int kWorthOfNvlink = 10;  // In steps of PciePath, as NVIDIA's allocator scores a pair.

bool HasFewSets(std::size_t cards, std::size_t count) {
  std::size_t sets = 1;
  for (std::size_t i = 0; i < std::min(count, cards - count) && sets <= kMostSetsTried; ++i)
    sets = sets * (cards - i) / (i + 1);
  return sets <= kMostSetsTried;
}

// Steps through the ascending choices of positions below `size`.
bool NextChoice(CardList& choice, std::size_t size) {
  for (std::size_t i = choice.size(); i-- > 0;) {
    if (choice[i] + choice.size() - i == size) continue;
    std::iota(choice.begin() + i, choice.end(), choice[i] + 1);
    return true;
  }
  return false;
}

CardList FirstChoice(std::size_t count) {
  CardList choice(count);
  std::ranges::iota(choice, std::size_t{0});
  return choice;
}

}  // namespace

LinkedSets::LinkedSets(const Request& request, const Node& node) : request_(request), node_(node) {
  for (std::size_t a = 0; a < node.cards.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      if (IsMig(node.cards[a]) || IsMig(node.cards[b])) continue;
      const Link link = LinkBetween(node, a, b);
      least_ = {.nvlinks = std::min(least_.nvlinks, link.nvlinks), .pcie = std::min(least_.pcie, link.pcie)};
      most_ = {.nvlinks = std::max(most_.nvlinks, link.nvlinks), .pcie = std::max(most_.pcie, link.pcie)};
    }
  }
  if (!node.links.empty() && node.cards.size() <= kMostCardsDivided) FindCloseSets();
}

void LinkedSets::ForEachSet(const CardList& cards, std::size_t count,
                            absl::FunctionRef<void(const CardList&)> visit) const {
  if (cards.size() < count) return;
  if (!HasFewSets(cards.size(), count)) {
    for (const std::size_t first : cards) {
      if (const CardList set = GrownFrom(first, cards, count); set.size() == count) visit(set);
    }
    return;
  }
  CardList choice = FirstChoice(count);
  for (bool has_more = true; has_more; has_more = NextChoice(choice, cards.size())) {
    CardList set;
    for (const std::size_t position : choice) {
      if (MayJoin(set, cards[position])) set.push_back(cards[position]);
    }
    if (set.size() == count) visit(set);
  }
}

bool LinkedSets::HasSet(const CardList& cards, std::size_t count) const {
  bool has_one = false;
  ForEachSet(cards, count, [&](const CardList&) { has_one = true; });
  return has_one;
}

LinkedSets::Rank LinkedSets::RankOf(const CardList& set, const Loads& booked) const {
  const Sums sums = SumsOf(set);
  // Cards that are all joined by NVLink do not talk over PCIe, so that only breaks ties, unless it is all
  // that tells them apart.
  const bool pcie_matters = !sums.is_joined || least_.nvlinks == most_.nvlinks;
  // A pod that says whether to pack or to spread has that decide among sets that are linked alike.
  const double loss = request_.among_cards == Preference::kNone ? Loss(set, booked) : 0;
  return {!sums.is_joined, -((kWorthOfNvlink * sums.nvlinks) + (pcie_matters ? sums.pcie : 0)), loss,
          -sums.pcie};
}

const std::vector<CardList>& LinkedSets::BestSets(const CardList& cards, std::size_t count,
                                                  const Loads& booked) const {
  const auto [entry, is_new] = best_sets_.try_emplace({cards, count, IdleCards(booked)});
  std::vector<CardList>& best = entry->second;
  if (!is_new) return best;
  Rank best_rank;
  ForEachSet(cards, count, [&](const CardList& set) {
    const Rank rank = RankOf(set, booked);
    if (!best.empty() && best_rank < rank) return;
    if (rank < best_rank) best.clear();
    best.push_back(set);
    best_rank = rank;
  });
  return best;
}

LinkedSets::CardMask LinkedSets::IdleCards(const Loads& booked) const {
  CardMask idle = 0;
  for (std::size_t card = 0; best_pair_ > 0 && card < booked.size(); ++card) {
    if (booked[card] == Load{} && TakesPods(node_.cards[card])) idle |= CardMask{1} << card;
  }
  return idle;
}

double LinkedSets::Loss(const CardList& taken, const Loads& booked) const {
  const CardMask idle = IdleCards(booked);
  if (idle == 0) return 0;
  CardMask left = idle;
  for (const std::size_t card : taken) left &= ~(CardMask{1} << card);
  if (left == idle) return 0;
  const auto worth = [&](CardMask cards) { return BestDivision(cards, true) + BestDivision(cards, false); };
  return (worth(idle) - worth(left)) / (2.0 * best_pair_);
}

std::optional<double> LinkedSets::NvlinkQuality(const CardList& set) const {
  const Sums sums = SumsOf(set);
  if (!sums.is_joined || set.size() < 2) return std::nullopt;
  return 2.0 * sums.nvlinks / static_cast<double>(most_.nvlinks * set.size() * (set.size() - 1));
}

LinkedSets::Sums LinkedSets::SumsOf(const CardList& set) const {
  Sums sums;
  for (std::size_t a = 0; a < set.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      const Link link = LinkBetween(node_, set[a], set[b]);
      sums.nvlinks += link.nvlinks;
      sums.pcie += std::to_underlying(link.pcie);
      sums.is_joined = sums.is_joined && link.nvlinks > 0;
    }
  }
  return sums;
}

bool LinkedSets::MayJoin(const CardList& set, std::size_t card) const {
  return !HasRules(request_) || std::ranges::all_of(set, [&](std::size_t other) {
    return (!request_.needs_nvlink || LinkBetween(node_, card, other).nvlinks > 0) &&
           (!request_.needs_one_numa_node || node_.cards[card].numa_node == node_.cards[other].numa_node);
  });
}

CardList LinkedSets::GrownFrom(std::size_t first, const CardList& cards, std::size_t count) const {
  CardList set = {first};
  while (set.size() < count) {
    int best = -1;
    std::size_t closest = 0;
    for (const std::size_t card : cards) {
      if (std::ranges::contains(set, card) || !MayJoin(set, card)) continue;
      int closeness = 0;
      for (const std::size_t other : set) {
        const Link link = LinkBetween(node_, card, other);
        closeness += (kWorthOfNvlink * link.nvlinks) + std::to_underlying(link.pcie);
      }
      if (closeness <= best) continue;
      best = closeness;
      closest = card;
    }
    if (best < 0) break;
    set.push_back(closest);
  }
  std::ranges::sort(set);
  return set;
}

int LinkedSets::WeightOf(std::size_t a, std::size_t b) const {
  const Link link = LinkBetween(node_, a, b);
  return std::max(least_.nvlinks != most_.nvlinks
                      ? link.nvlinks - least_.nvlinks
                      : std::to_underlying(link.pcie) - std::to_underlying(least_.pcie),
                  0);
}

void LinkedSets::FindCloseSets() {
  const std::size_t cards = node_.cards.size();
  by_first_card_.resize(cards);
  std::size_t found = 0;
  const auto add_if_close = [&](const CardList& set) {
    CloseSet close;
    for (std::size_t a = 0; a < set.size(); ++a) {
      close.cards |= CardMask{1} << set[a];
      for (std::size_t b = 0; b < a; ++b) {
        const int weight = WeightOf(set[a], set[b]);
        if (weight == 0) return;
        close.weight += weight;
      }
    }
    if (set.size() == 2) best_pair_ = std::max(best_pair_, close.weight);
    by_first_card_[set.front()].push_back(close);
    ++found;
  };
  for (const std::size_t count : {2U, 4U}) {
    CardList set = FirstChoice(count);
    for (bool has_more = count <= cards; has_more; has_more = NextChoice(set, cards)) add_if_close(set);
  }
  if (found > kMostCloseSets) best_pair_ = 0;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is the number of cards.
int LinkedSets::BestDivision(CardMask idle, bool only_pairs) const {
  if (std::popcount(idle) < 2) return 0;
  if (const auto known = divisions_.find({idle, only_pairs}); known != divisions_.end()) return known->second;
  int best = BestDivision(idle & (idle - 1), only_pairs);
  for (const CloseSet& set : by_first_card_[static_cast<std::size_t>(std::countr_zero(idle))]) {
    if ((set.cards & idle) != set.cards || (only_pairs && std::popcount(set.cards) > 2)) continue;
    best = std::max(best, set.weight + BestDivision(idle & ~set.cards, only_pairs));
  }
  return divisions_[{idle, only_pairs}] = best;
}

}  // namespace gpuslice
