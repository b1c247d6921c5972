#include "api/card_list.h"

#include "base/text.h"

namespace gpuslice {
namespace {

constexpr std::string_view kGrownWord = "only-for-0.1.0=";

}  // namespace

bool NamesCard(const std::string& entry, const Card& card) {
  return EqualsIgnoreCase(entry, card.id) || EqualsIgnoreCase(entry, PhysicalId(card)) ||
         ParseInteger(entry) == card.index || entry == IndexOf(card);
}

CordonList ReadCordonList(std::string_view text) {
  CordonList list;
  const std::vector<std::string> words = SplitWords(text);
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with(kGrownWord)) {
      list.entries.push_back(words[i]);
    } else if (i + 1 < words.size() && words[i + 1] == words[i].substr(kGrownWord.size())) {
      list.grown.push_back(words[++i]);
    }
  }
  return list;
}

std::string WriteCordonList(const CordonList& list) {
  std::vector<std::string> words = list.entries;
  for (const std::string& card : list.grown)
    words.append_range(std::array{std::string(kGrownWord) + card, card});
  return Join(words, ",");
}

void Cordon(Node& node, std::string_view list) {
  for (const std::string& entry : ReadCordonList(list).entries) {
    for (Card& card : node.cards) card.cordoned = card.cordoned || NamesCard(entry, card);
  }
}

}  // namespace gpuslice
