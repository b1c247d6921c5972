#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "model/ledger.h"

// The ledger as gpushare reports it: whole numbers of one unit, with cards named by their minor number.
// A size is rounded down and an amount in use up, but a card reads as over its size only if it is.
namespace gpuslice {

struct InspectedCard {
  int minor = 0;
  std::int64_t used = 0;
  std::int64_t total = 0;
};

struct InspectedPod {
  std::string ns;
  std::string name;
  std::vector<std::int64_t> used;  // On each of InspectedNode::cards.
  std::int64_t pending = 0;        // Its whole amount, when its card is not known.
};

struct InspectedNode {
  std::string name;
  std::string address;
  MemoryUnit unit = MemoryUnit::kGiB;
  std::vector<InspectedCard> cards;  // By minor number.
  std::vector<InspectedPod> pods;    // By namespace and name.
  std::int64_t pending = 0;
  std::int64_t used = 0;  // Pending included.
  std::int64_t total = 0;
};

InspectedNode Inspect(const Ledger& ledger, const Node& node, MemoryUnit unit);

// An entry of "nodes" in the reply of the inspect route.
Json ToInspectJson(const InspectedNode& node);

}  // namespace gpuslice
