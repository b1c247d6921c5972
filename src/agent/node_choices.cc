#include "agent/node_choices.h"

#include <format>

#include "base/text.h"
#include "dialect/card_list.h"
#include "dialect/records.h"
#include "model/quantity.h"

namespace gpuslice::agent {

Result<std::vector<std::string>> ReadExcluded(std::string_view list) {
  std::vector<std::string> entries = SplitWords(list);
  for (const std::string& entry : entries) {
    if (ParseInteger(entry).value_or(-1) < 0 && !Lowercase(entry).starts_with("gpu-")) {
      return std::unexpected(
          std::format(R"(takes indexes or UUIDs, such as 2,3, not "{}")", Shorten(entry, 60)));
    }
  }
  return entries;
}

Result<NodeChoices> Overridden(NodeChoices by_flags, const TextMap& annotations) {
  const auto mistake = [&](const char* annotation, const std::string& what) {
    return std::unexpected(std::format("the node's annotation {} {}", annotation, what));
  };
  if (annotations.contains(kExcludeAnnotation)) {
    auto excluded = ReadExcluded(annotations.at(kExcludeAnnotation));
    if (!excluded) return mistake(kExcludeAnnotation, excluded.error());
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

bool IsExcluded(const Card& card, const NodeChoices& choices) {
  return std::ranges::any_of(choices.excluded,
                             [&](const std::string& entry) { return NamesCard(entry, card); });
}

std::vector<Card> WithHistory(Discovery found, const TextMap& annotations) {
  Node before;
  ReadCardsRecord(ValueOf(annotations, kCardsAnnotation), before);
  for (Card& was : before.cards) {
    const auto card = std::ranges::find(found.cards, was.id, &Card::id);
    if (card != found.cards.end()) {
      card->healthy = was.healthy;
      card->fault = was.fault;
    } else if (std::ranges::contains(found.silent, was.index)) {
      was.healthy = false;
      was.fault = FirstOf({was.fault, kSilent});
      was.foreign = was.withheld = {};
      found.cards.push_back(was);
    }
  }
  std::ranges::sort(found.cards, {}, &Card::index);
  return std::move(found.cards);
}

void Apply(const NodeChoices& choices, const std::set<std::string>& busy, Node& node) {
  node.excluded_cards = static_cast<std::int64_t>(std::erase_if(
      node.cards, [&](const Card& card) { return IsExcluded(card, choices) && !busy.contains(card.id); }));
  for (Card& card : node.cards) {
    card.most_pods = choices.most_pods > 0 ? choices.most_pods : Card::kAnyNumber;
    if (IsExcluded(card, choices)) card.most_pods = 0;
  }
}

}  // namespace gpuslice::agent
