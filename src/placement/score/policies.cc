#include "placement/score/policies.h"

#include <absl/strings/ascii.h>

#include "placement/score/adaptive.h"

namespace gpuslice {
namespace {

class Tightest final : public Scorer {
 public:
  Tightest(const Request& /*request*/, const Node& node) : node_(node) {}

  [[nodiscard]] double CardCost(const Occupancy& occupancy, std::size_t card, Load added) const override {
    return Mebibytes(node_.cards[card].size - occupancy.booked[card].memory - added.memory);
  }

  [[nodiscard]] double NodeCost(const Occupancy& occupancy, const Loads& charge) const override {
    double on_its_cards = 0;
    double on_all_cards = 0;
    for (std::size_t card = 0; card < node_.cards.size(); ++card) {
      const double spare = CardCost(occupancy, card, charge[card]);
      on_all_cards += spare;
      if (charge[card] != Load{}) on_its_cards += spare;
    }
    // On any node under 16 TiB the second term stays below one MiB, so it only breaks ties.
    return on_its_cards + (on_all_cards / (1 << 24));
  }

 private:
  const Node& node_;
};

double Fullness(Bytes used, Bytes size) { return size > Bytes() ? Mebibytes(used) / Mebibytes(size) : 1; }

// Its costs are how full the card, or the node, would be.
class Emptiest final : public Scorer {
 public:
  Emptiest(const Request& /*request*/, const Node& node) : node_(node) {}

  [[nodiscard]] double CardCost(const Occupancy& occupancy, std::size_t card, Load added) const override {
    return Fullness(occupancy.booked[card].memory + added.memory, node_.cards[card].size);
  }

  [[nodiscard]] double NodeCost(const Occupancy& occupancy, const Loads& charge) const override {
    Bytes used;
    Bytes size;
    for (std::size_t card = 0; card < node_.cards.size(); ++card) {
      used += occupancy.booked[card].memory + charge[card].memory;
      size += node_.cards[card].size;
    }
    return Fullness(used, size);
  }

 private:
  const Node& node_;
};

class PodsChoice final : public Scorer {
 public:
  PodsChoice(const Request& request, const Node& node, std::unique_ptr<Scorer> otherwise)
      : request_(request),
        tightest_(request, node),
        emptiest_(request, node),
        otherwise_(std::move(otherwise)) {}

  [[nodiscard]] double CardCost(const Occupancy& occupancy, std::size_t card, Load added) const override {
    if (request_.among_cards == Preference::kNone) return otherwise_->CardCost(occupancy, card, added);
    if (request_.among_cards == Preference::kPack) return tightest_.CardCost(occupancy, card, added);
    return emptiest_.CardCost(occupancy, card, added);
  }

  [[nodiscard]] double NodeCost(const Occupancy& occupancy, const Loads& charge) const override {
    if (request_.among_nodes == Preference::kNone) return otherwise_->NodeCost(occupancy, charge);
    const double fullness = emptiest_.NodeCost(occupancy, charge);
    return request_.among_nodes == Preference::kSpread ? fullness : -fullness;
  }

 private:
  const Request& request_;
  Tightest tightest_;
  Emptiest emptiest_;
  std::unique_ptr<Scorer> otherwise_;
};

}  // namespace

std::unique_ptr<Policy> PolicyNamed(std::string_view typed) {
  const std::string name = absl::AsciiStrToLower(typed);
  if (name == kDefaultPolicy) return std::make_unique<Adaptive>();
  if (name == "pack" || name == "binpack") return std::make_unique<FixedPolicy<Tightest>>();
  if (name == "spread") return std::make_unique<FixedPolicy<Emptiest>>();
  return nullptr;
}

const Policy& TightestFit() {
  static const FixedPolicy<Tightest> kPolicy;
  return kPolicy;
}

std::unique_ptr<Scorer> ScorerFor(const Request& request, const Node& node, const Policy& policy) {
  std::unique_ptr<Scorer> clusters = policy.For(request, node);
  if (request.among_cards == Preference::kNone && request.among_nodes == Preference::kNone) return clusters;
  return std::make_unique<PodsChoice>(request, node, std::move(clusters));
}

}  // namespace gpuslice
