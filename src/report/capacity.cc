#include "report/capacity.h"

namespace gpuslice::report {
namespace {

bool IsOpen(const Node& node, const Card& card) {
  return IsServing(node) && !node.cordoned && TakesPods(card);
}

Bytes FreeOn(const Account& account, std::size_t position) {
  const Card& card = account.node.cards[position];
  return IsOpen(account.node, card) ? card.size - account.room.booked[position].memory : Bytes();
}

// The most that one of its containers asks of a card like this one.
Bytes PieceFor(const Pod& pod, const Node& node, const Card& card) {
  Bytes piece;
  for (const ContainerRequest& container : pod.request.containers)
    piece = std::max(piece, Resolve(container.memory, card.size, node.units));
  return piece;
}

std::optional<Bytes> SmallestPieceWanted(const Ledger& ledger, std::span<const Account* const> accounts) {
  const Node* node = nullptr;
  const Card* largest_card = nullptr;
  Bytes largest_fit;
  for (const Account* account : accounts) {
    largest_fit = std::max(largest_fit, LargestFitOn(*account));
    for (const Card& card : account->node.cards) {
      if (largest_card != nullptr && card.size <= largest_card->size) continue;
      node = &account->node;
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

Bytes MedianPiece(const Ledger& ledger, std::span<const Account* const> accounts) {
  std::vector<Bytes> pieces;
  for (const Account* account : accounts) {
    const Node& node = account->node;
    for (const Pod* pod : ledger.PodsOn(node.name)) {
      if (AsksForGpu(*pod) && !node.cards.empty()) pieces.push_back(PieceFor(*pod, node, node.cards.front()));
    }
  }
  if (pieces.empty()) return {};
  const auto middle = pieces.begin() + ((std::ssize(pieces) - 1) / 2);
  std::ranges::nth_element(pieces, middle);
  return *middle;
}

void AddCard(Totals& totals, const Account& account, std::size_t position, Bytes yardstick) {
  const Card& card = account.node.cards[position];
  const Bytes booked = account.room.booked[position].memory;
  const Bytes free = FreeOn(account, position);
  ++totals.cards;
  totals.closed += IsOpen(account.node, card) ? 0 : 1;
  totals.overbooked += booked > card.size ? 1 : 0;
  totals.size += card.size;
  totals.booked += booked;
  totals.free += free;
  if (booked > Bytes() && free < yardstick) totals.scattered += free;
  if (free > totals.largest_fit) {
    totals.largest_fit = free;
    totals.largest_fit_node = account.node.name;
  }
}

}  // namespace

Bytes LargestFitOn(const Account& account) {
  Bytes largest;
  for (std::size_t card = 0; card < account.node.cards.size(); ++card)
    largest = std::max(largest, FreeOn(account, card));
  return largest;
}

Capacity CapacityOf(const Ledger& ledger, std::span<const Account* const> accounts) {
  const std::optional<Bytes> wanted = SmallestPieceWanted(ledger, accounts);
  Capacity capacity{.yardstick = wanted ? *wanted : MedianPiece(ledger, accounts),
                    .yardstick_waits = wanted.has_value()};
  for (const Account* account : accounts) {
    const std::vector<Card>& cards = account->node.cards;
    capacity.nodes += cards.empty() ? 0 : 1;
    for (std::size_t card = 0; card < cards.size(); ++card) {
      AddCard(capacity.all, *account, card, capacity.yardstick);
      AddCard(capacity.by_model[ModelOf(cards[card])], *account, card, capacity.yardstick);
    }
  }
  return capacity;
}

}  // namespace gpuslice::report
