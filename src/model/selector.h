#pragma once

#include <string>
#include <vector>

#include "model/node.h"

namespace gpuslice {

// One annotation's choice of cards. Letter case never matters.
struct Selector {
  enum class Match : std::uint8_t {
    kUuid,
    kModel,
    kModelWords,  // "A10" matches "NVIDIA A10", and not "NVIDIA A100".
    kModelText,   // "A10" matches both.
  };

  std::string annotation;
  Match match = Match::kUuid;
  bool avoids = false;
  std::vector<std::string> values;

  friend auto operator<=>(const Selector&, const Selector&) = default;
};

inline bool NamesCards(const Selector& selector) { return selector.match == Selector::Match::kUuid; }

// Whether every selector lets a pod use the card. None allows a card whose model and UUID are not known.
bool Allow(const std::vector<Selector>& selectors, const Card& card);

}  // namespace gpuslice
