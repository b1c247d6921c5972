#pragma once

#include <string>
#include <vector>

#include "model/node.h"

namespace gpuslice {

// One annotation's, or one claim selector's, choice of cards.
struct Selector {
  enum class Match : std::uint8_t {
    kUuid,
    kModel,
    kModelWords,  // "A10" matches "NVIDIA A10", and not "NVIDIA A100".
    kModelText,   // "A10" matches both.
    kExactModel,  // In its letter case too, here and in the next, as a claim's selector compares.
    kExactUuid,
  };

  std::string annotation;
  Match match = Match::kUuid;
  bool avoids = false;
  std::vector<std::string> values;

  friend auto operator<=>(const Selector&, const Selector&) = default;
};

inline bool NamesCards(const Selector& selector) {
  return selector.match == Selector::Match::kUuid || selector.match == Selector::Match::kExactUuid;
}

// Whether every selector lets a pod use the card. None allows a card whose model and UUID are not known.
bool Allow(const std::vector<Selector>& selectors, const Card& card);

// The cards that one request of a ResourceClaim may have.
struct CardChoice {
  std::vector<Selector> selectors;
  std::map<std::string, std::vector<std::string>> by_node;  // On these nodes, only these UUIDs.
  bool is_confined = false;                                 // And none on any other node.

  [[nodiscard]] bool Allows(const Node& node, const Card& card) const;
  // Whether it can tell two nodes of one class apart.
  [[nodiscard]] bool NamesNodesOrCards() const {
    return !by_node.empty() || std::ranges::any_of(selectors, NamesCards);
  }
};

}  // namespace gpuslice
