#include "dialect/card_list.h"

#include "base/text.h"

namespace gpuslice {

std::vector<std::string> CardEntriesIn(std::string_view list) {
  std::vector<std::string> entries;
  for (const std::string& piece : SplitList(list)) entries.append_range(Split(piece, ' '));
  return entries;
}

bool NamesCard(const std::string& entry, const Card& card) {
  return EqualsIgnoreCase(entry, card.id) || ParseInteger(entry) == card.index;
}

void Cordon(Node& node, std::string_view list) {
  for (const std::string& entry : CardEntriesIn(list)) {
    for (Card& card : node.cards) card.cordoned = card.cordoned || NamesCard(entry, card);
  }
}

}  // namespace gpuslice
