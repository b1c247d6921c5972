#include "model/node.h"

namespace gpuslice {
namespace {

constexpr std::string_view kMinorPrefix = "minor:";

}  // namespace

std::string MinorId(std::int64_t minor) { return std::string(kMinorPrefix) + std::to_string(minor); }

std::optional<std::size_t> FindCard(const Node& node, std::string_view id) {
  const bool by_minor = id.starts_with(kMinorPrefix);
  for (std::size_t i = 0; i < node.cards.size(); ++i) {
    if (by_minor ? MinorId(node.cards[i].minor) == id : node.cards[i].id == id) return i;
  }
  return std::nullopt;
}

}  // namespace gpuslice
