#include "model/node.h"

namespace gpuslice {
namespace {

constexpr std::string_view kMinorPrefix = "minor:";
constexpr std::string_view kIndexPrefix = "index:";

}  // namespace

std::string MinorId(std::int64_t minor) { return std::string(kMinorPrefix) + std::to_string(minor); }

std::string IndexId(std::int64_t index) { return std::string(kIndexPrefix) + std::to_string(index); }

std::int64_t CountOf(const Counts& counts, const std::string& resource) {
  const auto found = counts.find(resource);
  return found != counts.end() ? found->second : 0;
}

std::optional<std::size_t> FindCard(const Node& node, std::string_view id) {
  const auto is_named = [&](const Card& card) {
    if (id.starts_with(kMinorPrefix)) return MinorId(card.minor) == id;
    return id.starts_with(kIndexPrefix) ? IndexId(card.index) == id : card.id == id;
  };
  const auto found = std::ranges::find_if(node.cards, is_named);
  if (found == node.cards.end()) return std::nullopt;
  return found - node.cards.begin();
}

}  // namespace gpuslice
