#include "report/capacity.h"

#include "base/text.h"

namespace gpuslice::report {
namespace {

bool IsOpen(const Node& node, const Card& card) {
  return IsServing(node) && !node.cordoned && TakesPods(card);
}

Bytes FreeOn(const NodeInfo& info, std::size_t position) {
  const Card& card = info.node.cards[position];
  return IsOpen(info.node, card) ? card.size - info.occupancy.booked[position].memory : Bytes();
}

// On an on-demand MIG card, that is the largest instance that could be created.
Bytes LargestPieceOf(const NodeInfo& info, std::size_t position) {
  const Mig& mig = info.node.cards[position].mig;
  if (mig.kind != Mig::Kind::kOnDemand) return FreeOn(info, position);
  const MigProfile* largest = LargestFreeProfile(mig, info.occupancy.booked[position].slices);
  return std::min(FreeOn(info, position), largest != nullptr ? largest->size : Bytes());
}

// The most that one of its containers asks of a card like this one.
Bytes PieceFor(const Pod& pod, const Node& node, const Card& card) {
  Bytes piece;
  for (const ContainerRequest& container : pod.request.containers)
    piece = std::max(piece, Resolve(container.memory, card.size, node.units));
  return piece;
}

std::optional<Bytes> SmallestPieceWanted(const Ledger& ledger, std::span<const NodeInfo* const> infos) {
  const Node* node = nullptr;
  const Card* largest_card = nullptr;
  Bytes largest_fit;
  for (const NodeInfo* info : infos) {
    largest_fit = std::max(largest_fit, LargestFitOn(*info));
    for (const Card& card : info->node.cards) {
      if (largest_card != nullptr && card.size <= largest_card->size) continue;
      node = &info->node;
      largest_card = &card;
    }
  }
  std::optional<Bytes> smallest;
  if (largest_card == nullptr) return smallest;
  for (const Pod* pod : ledger.Waiting()) {
    const Bytes piece = PieceFor(*pod, *node, *largest_card);
    if (piece > largest_fit && piece <= largest_card->size)
      smallest = std::min(smallest.value_or(piece), piece);
  }
  return smallest;
}

Bytes MedianPiece(const Ledger& ledger, std::span<const NodeInfo* const> infos) {
  std::vector<Bytes> pieces;
  for (const NodeInfo* info : infos) {
    const Node& node = info->node;
    for (const Pod* pod : ledger.PodsOn(node.name)) {
      if (AsksForGpu(*pod) && !node.cards.empty()) pieces.push_back(PieceFor(*pod, node, node.cards.front()));
    }
  }
  if (pieces.empty()) return {};
  const auto middle = pieces.begin() + ((std::ssize(pieces) - 1) / 2);
  std::ranges::nth_element(pieces, middle);
  return *middle;
}

void AddCard(Totals& totals, const NodeInfo& info, std::size_t position, Bytes yardstick) {
  const Card& card = info.node.cards[position];
  const Bytes booked = info.occupancy.booked[position].memory;
  const Bytes free = FreeOn(info, position);
  ++totals.cards;
  if (!IsOpen(info.node, card)) {
    ++totals.closed;
    ++totals.closed_by_state[StateOf(info.node, card, Bytes())];
  }
  totals.overbooked += booked > card.size ? 1 : 0;
  totals.size += card.size;
  totals.booked += booked;
  totals.free += free;
  const Bytes piece = LargestPieceOf(info, position);
  if (booked > Bytes() && piece < yardstick) totals.scattered += free;
  if (piece > totals.largest_fit) {
    totals.largest_fit = piece;
    totals.largest_fit_node = info.node.name;
  }
}

}  // namespace

bool IsOfModel(const Card& card, std::string_view model) {
  return model.empty() || EqualsIgnoreCase(ModelOf(card), model);
}

Bytes LargestFitOn(const NodeInfo& info, std::string_view model) {
  Bytes largest;
  for (std::size_t card = 0; card < info.node.cards.size(); ++card) {
    if (IsOfModel(info.node.cards[card], model)) largest = std::max(largest, LargestPieceOf(info, card));
  }
  return largest;
}

Capacity CapacityOf(const Ledger& ledger, std::span<const NodeInfo* const> infos, std::string_view model) {
  const std::optional<Bytes> wanted = SmallestPieceWanted(ledger, infos);
  Capacity capacity{.yardstick = wanted ? *wanted : MedianPiece(ledger, infos),
                    .yardstick_waits = wanted.has_value()};
  for (const NodeInfo* info : infos) {
    const std::vector<Card>& cards = info->node.cards;
    capacity.nodes +=
        std::ranges::any_of(cards, [&](const Card& card) { return IsOfModel(card, model); }) ? 1 : 0;
    for (std::size_t card = 0; card < cards.size(); ++card) {
      if (!IsOfModel(cards[card], model)) continue;
      AddCard(capacity.all, *info, card, capacity.yardstick);
      AddCard(capacity.by_model[ModelOf(cards[card])], *info, card, capacity.yardstick);
    }
  }
  return capacity;
}

}  // namespace gpuslice::report
