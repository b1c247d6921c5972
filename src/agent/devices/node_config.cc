#include "agent/devices/node_config.h"

#include <fmt/format.h>

#include "agent/devices/card_faults.h"
#include "api/card_list.h"
#include "api/records.h"
#include "base/text.h"
#include "model/quantity.h"

namespace gpuslice::agent {

Result<std::vector<std::string>> ReadExcluded(std::string_view list) {
  std::vector<std::string> entries = SplitWords(list);
  for (const std::string& entry : entries) {
    if (ParseInteger(entry).value_or(-1) < 0 && !Lowercase(entry).starts_with("gpu-")) {
      return InvalidError(
          fmt::format(R"(takes indexes or UUIDs, such as 2,3, not "{}")", Shorten(entry, 60)));
    }
  }
  return entries;
}

Result<NodeConfig> Overridden(NodeConfig by_flags, const TextMap& annotations) {
  const auto mistake = [&](const char* annotation, const std::string& what) {
    return InvalidError(fmt::format("the node's annotation {} {}", annotation, what));
  };
  if (annotations.contains(kExcludeAnnotation)) {
    auto excluded = ReadExcluded(annotations.at(kExcludeAnnotation));
    if (!excluded) return mistake(kExcludeAnnotation, excluded.error().Text());
    by_flags.excluded = std::move(*excluded);
  }
  if (annotations.contains(kReserveAnnotation)) {
    const auto reserve = ParseSize(Trim(annotations.at(kReserveAnnotation)));
    if (!reserve) return mistake(kReserveAnnotation, "takes a size with its unit, such as 512Mi");
    by_flags.reserve = *reserve;
  }
  if (annotations.contains(kMostPodsAnnotation)) {
    const std::int64_t most = ParseInteger(Trim(annotations.at(kMostPodsAnnotation))).value_or(-1);
    if (most < 0 || most > 256)
      return mistake(kMostPodsAnnotation, "takes a whole number from 1 to 256, or 0 for no cap");
    by_flags.most_pods = static_cast<int>(most);
  }
  return by_flags;
}

bool IsExcluded(const Card& card, const NodeConfig& choices) {
  return std::ranges::any_of(choices.excluded,
                             [&](const std::string& entry) { return NamesCard(entry, card); });
}

Node RecordedNode(const TextMap& annotations) {
  Node recorded;
  ReadCardsRecord(ValueOf(annotations, kCardsAnnotation), recorded);
  return recorded;
}

const Card* FindRecorded(const Node& recorded, const std::string& uuid) {
  if (const auto card = FindCard(recorded, uuid)) return &recorded.cards[*card];
  const auto left_out = std::ranges::find(recorded.left_out, uuid, &Card::id);
  return left_out != recorded.left_out.end() && !left_out->reset_id.empty() ? &*left_out : nullptr;
}

void TakeCards(Discovery found, const Node& recorded, Node& node) {
  node.cards = std::move(found.cards);
  for (const Card& card : found.left_out) {
    const auto is_it = [&](const Card& was) {
      return card.id.empty() ? was.index == card.index && !FindCard(node, was.id) : was.id == card.id;
    };
    if (const auto was = std::ranges::find_if(recorded.cards, is_it); was != recorded.cards.end()) {
      Card kept = *was;
      kept.index = card.index;
      kept.foreign = kept.withheld = {};
      if (kept.healthy) kept.reset_id.clear();
      if (kept.reset_id.empty()) SetFault(kept, {.cause = card.fault, .remedy = card.remedy});
      if (!card.id.empty()) node.left_out.push_back(kept);
      node.cards.push_back(std::move(kept));
      continue;
    }
    const auto was = std::ranges::find_if(recorded.left_out, is_it);
    node.left_out.push_back(was != recorded.left_out.end() && !was->reset_id.empty() ? *was : card);
  }
  std::ranges::sort(node.cards, {}, &Card::index);
}

void Apply(const NodeConfig& choices, const std::optional<std::set<std::string>>& busy, Node& node) {
  const auto is_busy = [&](const Card& card) { return busy && busy->contains(card.id); };
  // TakeCards has put these in both lists.
  std::erase_if(node.left_out,
                [&](const Card& card) { return FindCard(node, card.id) && (!busy || is_busy(card)); });
  std::erase_if(node.cards,
                [&](const Card& card) { return std::ranges::contains(node.left_out, card.id, &Card::id); });
  const auto is_excluded = [&](const Card& card) { return IsExcluded(card, choices) && !is_busy(card); };
  node.excluded_cards = static_cast<std::int64_t>(std::erase_if(node.cards, is_excluded) +
                                                  std::erase_if(node.left_out, is_excluded));
  for (Card& card : node.cards) {
    card.most_pods = choices.most_pods > 0 ? choices.most_pods : Card::kAnyNumber;
    if (IsExcluded(card, choices)) card.most_pods = 0;
  }
}

}  // namespace gpuslice::agent
