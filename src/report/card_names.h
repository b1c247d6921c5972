#pragma once

#include "model/node.h"

// What a card is called in every view.
namespace gpuslice::report {

// gpushare's plugin does not publish it.
inline std::string ModelOf(const Card& card) { return card.model.empty() ? "unknown" : card.model; }

// The index, which nvidia-smi shows. `kubectl inspect gpushare` goes by the device's minor number, so where
// that differs it follows, as in "1 (GPU3)".
inline std::string NumberOf(const Card& card) {
  const std::string index = IndexOf(card);
  return card.minor == card.index ? index : index + " (GPU" + std::to_string(card.minor) + ")";
}

}  // namespace gpuslice::report
