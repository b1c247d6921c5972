#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "model/node.h"

namespace gpuslice::agent {

struct DiscoveryOptions {
  std::string library;        // Empty: libnvidia-ml.so.1, wherever the loader finds it.
  std::string driver_root;    // Where to look first, if `library` is empty.
  bool counts_total = false;  // The driver's own reserve is offered too, as gpushare offers it.
  Bytes reserve;              // Held back on each card.
  Bytes unified_size;         // For cards that do not report their memory. 0 leaves them out.
};

inline constexpr const char* kSilent = "it does not answer";

struct Discovery {
  std::vector<Card> cards;
  std::vector<std::string> left_out;  // One sentence for each card that cannot be offered.
  std::vector<int> silent;            // The indexes of those of them that do not answer.
};

std::string Describe(const Card& card);

// Loads NVML, reads the cards and unloads it again, so that a later call sees a driver that has appeared
// since. A card's size is what programs can use: its total less the driver's own reserve. Fails if there is
// no card to offer.
Result<Discovery> DiscoverCards(const DiscoveryOptions& options);

}  // namespace gpuslice::agent
