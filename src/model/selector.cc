#include "model/selector.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

namespace gpuslice {
namespace {

// Each word with one space before it and after it.
std::string Words(const std::string& text) {
  std::string words = " ";
  for (const char c : absl::AsciiStrToLower(text) + ' ') {
    if (absl::ascii_isalnum(static_cast<unsigned char>(c))) {
      words += c;
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  return words;
}

bool Matches(Selector::Match match, const std::string& value, const Card& card) {
  if (match == Selector::Match::kExactUuid) return card.id == value;
  if (match == Selector::Match::kExactModel) return card.model == value;
  if (match == Selector::Match::kUuid) return absl::EqualsIgnoreCase(card.id, value);
  if (match == Selector::Match::kModel) return absl::EqualsIgnoreCase(card.model, value);
  if (match == Selector::Match::kModelText) return absl::StrContainsIgnoreCase(card.model, value);
  const std::string words = Words(value);
  return words != " " && Words(card.model).contains(words);
}

}  // namespace

bool Allow(const std::vector<Selector>& selectors, const Card& card) {
  return std::ranges::all_of(selectors, [&](const Selector& selector) {
    const auto matches = [&](const std::string& value) { return Matches(selector.match, value, card); };
    return card.id != MinorId(card.minor) && std::ranges::any_of(selector.values, matches) != selector.avoids;
  });
}

bool CardChoice::Allows(const Node& node, const Card& card) const {
  const auto there = by_node.find(node.name);
  return Allow(selectors, card) &&
         (there != by_node.end() ? std::ranges::contains(there->second, card.id) : !is_confined);
}

}  // namespace gpuslice
