#include "placement/score/policies.h"

#include <absl/strings/ascii.h>

#include "placement/score/adaptive.h"

namespace gpuslice {
namespace {

class Tightest final : public Appraiser {
 public:
  Tightest(const Request& /*request*/, const Node& node) : node_(node) {}

  [[nodiscard]] double CardCost(const Room& room, std::size_t card, Load added) const override {
    return Mebibytes(node_.cards[card].size - room.booked[card].memory - added.memory);
  }

  [[nodiscard]] double NodeCost(const Room& room, const Loads& charge) const override {
    double on_its_cards = 0;
    double on_all_cards = 0;
    for (std::size_t card = 0; card < node_.cards.size(); ++card) {
      const double spare = CardCost(room, card, charge[card]);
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
class Emptiest final : public Appraiser {
 public:
  Emptiest(const Request& /*request*/, const Node& node) : node_(node) {}

  [[nodiscard]] double CardCost(const Room& room, std::size_t card, Load added) const override {
    return Fullness(room.booked[card].memory + added.memory, node_.cards[card].size);
  }

  [[nodiscard]] double NodeCost(const Room& room, const Loads& charge) const override {
    Bytes used;
    Bytes size;
    for (std::size_t card = 0; card < node_.cards.size(); ++card) {
      used += room.booked[card].memory + charge[card].memory;
      size += node_.cards[card].size;
    }
    return Fullness(used, size);
  }

 private:
  const Node& node_;
};

class PodsChoice final : public Appraiser {
 public:
  PodsChoice(const Request& request, const Node& node, std::unique_ptr<Appraiser> otherwise)
      : request_(request),
        tightest_(request, node),
        emptiest_(request, node),
        otherwise_(std::move(otherwise)) {}

  [[nodiscard]] double CardCost(const Room& room, std::size_t card, Load added) const override {
    if (request_.among_cards == Preference::kNone) return otherwise_->CardCost(room, card, added);
    if (request_.among_cards == Preference::kPack) return tightest_.CardCost(room, card, added);
    return emptiest_.CardCost(room, card, added);
  }

  [[nodiscard]] double NodeCost(const Room& room, const Loads& charge) const override {
    if (request_.among_nodes == Preference::kNone) return otherwise_->NodeCost(room, charge);
    const double fullness = emptiest_.NodeCost(room, charge);
    return request_.among_nodes == Preference::kSpread ? fullness : -fullness;
  }

 private:
  const Request& request_;
  Tightest tightest_;
  Emptiest emptiest_;
  std::unique_ptr<Appraiser> otherwise_;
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

std::unique_ptr<Appraiser> AppraiserFor(const Request& request, const Node& node, const Policy& policy) {
  std::unique_ptr<Appraiser> clusters = policy.For(request, node);
  if (request.among_cards == Preference::kNone && request.among_nodes == Preference::kNone) return clusters;
  return std::make_unique<PodsChoice>(request, node, std::move(clusters));
}

}  // namespace gpuslice
