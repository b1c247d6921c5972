#pragma once

#include <string>
#include <vector>

#include "agent/devices/card_report.h"
#include "base/result.h"
#include "model/node.h"

namespace gpuslice::agent {

struct DiscoveryOptions {
  std::string library;           // Empty: libnvidia-ml.so.1, wherever the loader finds it.
  std::string driver_root;       // Where to look first, if `library` is empty.
  bool counts_total = false;     // The driver's own reserve is offered too, as gpushare offers it.
  Bytes reserve;                 // Held back on each card.
  Bytes unified_size;            // For cards that do not report their memory. 0 leaves them out.
  std::optional<Bytes> context;  // What a CUDA context is charged. None: it follows the card.
  // The cards on which MIG instances may be created: UUIDs, indexes or "all".
  std::vector<std::string> on_demand;
  std::string helper = "/proc/self/exe";  // gpuslice-agent.
};

using LinksByUuid =
    std::map<std::pair<std::string, std::string>, Link>;  // The card with the lower index first.

struct Discovery {
  std::vector<Card> cards;
  std::vector<Card> left_out;  // With their fault and its remedy. One that does not answer has no UUID.
  LinksByUuid links;
};

// Whether such a list as DiscoveryOptions::on_demand has the card.
bool IsListed(const Card& card, const std::vector<std::string>& entries);

std::string Describe(const Card& card);
std::string DescribeLeftOut(const Card& card);

// The card, or its MIG devices. One that cannot be offered is not healthy. A size is what programs can use:
// the total less the driver's own reserve.
std::vector<Card> CardsFrom(const CardReport& report, const DiscoveryOptions& options);

// Reads the cards in a helper process, so that a later call sees a driver that has appeared since. A card
// that hangs delays it by about 15 s. Fails if there is no card to offer.
Result<Discovery> DiscoverCards(const DiscoveryOptions& options);

}  // namespace gpuslice::agent
