#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/bytes.h"

namespace gpuslice {

struct Card {
  std::string id;  // The UUID or, on a node that gpushare's plugin serves, MinorId(minor).
  int index = 0;   // NVML's, which nvidia-smi shows.
  int minor = 0;   // N in /dev/nvidiaN, which is gpushare's "index".
  std::string model;
  Bytes size;
  bool healthy = true;

  friend bool operator==(const Card&, const Card&) = default;
};

// Names a card where only its minor number is known.
std::string MinorId(std::int64_t minor);

struct Node {
  std::string name;
  std::string address;
  std::vector<Card> cards;
  MemoryUnit unit = MemoryUnit::kGiB;  // Of bare counts.
  bool has_agent = false;              // Whether the cards come from our agent's record.
  std::string fault;                   // Why it has no cards, where that is known.
  std::set<std::string> offered;       // The device resources with some allocatable.

  friend bool operator==(const Node&, const Node&) = default;
};

// The position in node.cards of the card with this UUID or MinorId.
std::optional<std::size_t> FindCard(const Node& node, std::string_view id);

}  // namespace gpuslice
