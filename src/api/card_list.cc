#include "api/card_list.h"

#include "base/text.h"

namespace gpuslice {

bool NamesCard(const std::string& entry, const Card& card) {
  return EqualsIgnoreCase(entry, card.id) || ParseInteger(entry) == card.index;
}

void Cordon(Node& node, std::string_view list) {
  for (const std::string& entry : SplitWords(list)) {
    for (Card& card : node.cards) card.cordoned = card.cordoned || NamesCard(entry, card);
  }
}

}  // namespace gpuslice
