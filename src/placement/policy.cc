#include "placement/policy.h"

namespace gpuslice {
namespace {

double Mebibytes(Bytes size) {
  return static_cast<double>(size.count()) / static_cast<double>(MiB(1).count());
}

class Tightest final : public Policy {
 public:
  [[nodiscard]] double CardCost(const Card& card, Load booked, Load added) const override {
    return Mebibytes(card.size - booked.memory - added.memory);
  }

  [[nodiscard]] double NodeCost(const Node& node, const Loads& booked, const Loads& charge) const override {
    double on_its_cards = 0;
    double on_all_cards = 0;
    for (std::size_t card = 0; card < node.cards.size(); ++card) {
      const double spare = CardCost(node.cards[card], booked[card], charge[card]);
      on_all_cards += spare;
      if (charge[card] != Load{}) on_its_cards += spare;
    }
    // On any node under 16 TiB the second term stays below one MiB, so it only breaks ties.
    return on_its_cards + (on_all_cards / (1 << 24));
  }
};

}  // namespace

const Policy& TightestFit() {
  static const Tightest kPolicy;
  return kPolicy;
}

double PodsChoice::CardCost(const Card& card, Load booked, Load added) const {
  if (request_.among_cards == Preference::kNone) return otherwise_.CardCost(card, booked, added);
  if (request_.among_cards == Preference::kPack) return TightestFit().CardCost(card, booked, added);
  return Mebibytes(booked.memory + added.memory) / Mebibytes(card.size);
}

double PodsChoice::NodeCost(const Node& node, const Loads& booked, const Loads& charge) const {
  if (request_.among_nodes == Preference::kNone) return otherwise_.NodeCost(node, booked, charge);
  Bytes used;
  Bytes size;
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    used += booked[card].memory + charge[card].memory;
    size += node.cards[card].size;
  }
  const double fullness = Mebibytes(used) / Mebibytes(size);
  return request_.among_nodes == Preference::kSpread ? fullness : -fullness;
}

}  // namespace gpuslice
