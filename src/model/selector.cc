#include "model/selector.h"

#include <cctype>

namespace gpuslice {
namespace {

std::string Lowercase(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// Each word with one space before it and after it.
std::string Words(const std::string& text) {
  std::string words = " ";
  for (const char c : Lowercase(text) + ' ') {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0) {
      words += c;
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  return words;
}

bool Matches(Selector::Match match, const std::string& value, const Card& card) {
  if (match == Selector::Match::kUuid) return Lowercase(card.id) == Lowercase(value);
  if (match == Selector::Match::kModelText) return Lowercase(card.model).contains(Lowercase(value));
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

}  // namespace gpuslice
