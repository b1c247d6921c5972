#include "model/node.h"

namespace gpuslice {
namespace {

constexpr std::string_view kMinorPrefix = "minor:";
constexpr std::string_view kIndexPrefix = "index:";

}  // namespace

std::string MinorId(std::int64_t minor) { return std::string(kMinorPrefix) + std::to_string(minor); }

std::string IndexId(std::int64_t index) { return std::string(kIndexPrefix) + std::to_string(index); }

std::string IndexOf(const Card& card) {
  const std::string index = std::to_string(card.index);
  return card.mig.kind == Mig::Kind::kDevice ? index + ":" + std::to_string(card.mig.device) : index;
}

void SetLink(Node& node, std::size_t a, std::size_t b, Link link) {
  if (link == Link()) return;
  const std::size_t count = node.cards.size();
  node.links.resize(count * count);
  node.links[(a * count) + b] = node.links[(b * count) + a] = link;
}

std::int64_t CountOf(const Counts& counts, const std::string& resource) {
  const auto found = counts.find(resource);
  return found != counts.end() ? found->second : 0;
}

std::optional<std::size_t> FindCard(const Node& node, std::string_view id) {
  const std::optional<MigInstance> instance = ParseInstanceId(id);
  const auto is_named = [&](const Card& card) {
    if (id.starts_with(kMinorPrefix)) return !IsMig(card) && MinorId(card.minor) == id;
    if (id.starts_with(kIndexPrefix)) return !IsMig(card) && IndexId(card.index) == id;
    return instance ? card.id == instance->card : card.id == id;
  };
  const auto found = std::ranges::find_if(node.cards, is_named);
  if (found == node.cards.end()) return std::nullopt;
  return found - node.cards.begin();
}

}  // namespace gpuslice
