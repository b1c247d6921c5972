#pragma once

#include <algorithm>

#include "model/node_info.h"

namespace gpuslice {

// What a node has free, or what a pod needs at least. A node whose headroom does not cover a pod's cannot
// take the pod. Most nodes of a full cluster are ruled out on this alone, and an array of these is quick to
// scan.
struct Headroom {
  float millicores = 0;
  float memory = 0;
  float card_memory = 0;  // On one card,
  float card_part = 0;    // and as a part of one.
  float whole_cards = 0;

  [[nodiscard]] bool Covers(const Headroom& needs) const {
    return std::min({millicores - needs.millicores, memory - needs.memory, card_memory - needs.card_memory,
                     card_part - needs.card_part, whole_cards - needs.whole_cards}) >= 0;
  }
};

Headroom HeadroomOf(const NodeInfo& info);
Headroom HeadroomFor(const Request& request);

}  // namespace gpuslice
