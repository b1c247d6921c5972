#include "simgpu/spec.h"

#include <array>
#include <ranges>

#include "model/quantity.h"

namespace gpuslice::simgpu {
namespace {

std::vector<std::string_view> Pieces(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (const auto range : std::views::split(text, separator)) {
    const std::string_view piece(range);
    const std::size_t first = piece.find_first_not_of(" \t\r\n");
    if (first != std::string_view::npos) {
      pieces.push_back(piece.substr(first, piece.find_last_not_of(" \t\r\n") - first + 1));
    }
  }
  return pieces;
}

bool ReadOption(std::string_view option, SimulatedCard& card) {
  if (option.starts_with("minor=")) {
    const std::int64_t minor = ParseQuantity(option.substr(6)).value_or(-1);
    card.minor = static_cast<unsigned>(minor);
    return minor >= 0 && minor < 255;
  }
  card.quirk = QuirkNamed(option).value_or(Quirk::kNone);
  return card.quirk != Quirk::kNone;
}

std::optional<SimulatedCard> ParseCard(std::string_view text, unsigned index) {
  const std::vector<std::string_view> fields = Pieces(text, ':');
  if (fields.size() < 2 || fields.size() > 3 || fields[0].size() > 90) return std::nullopt;
  SimulatedCard card{
      .model = std::string(fields[0]), .size = ParseSize(fields[1]).value_or(Bytes()), .minor = index};
  if (card.size < MiB(1) || card.size > GiB(4096)) return std::nullopt;
  if (fields.size() == 3 && !ReadOption(fields[2], card)) return std::nullopt;
  return card;
}

}  // namespace

std::optional<Quirk> QuirkNamed(std::string_view name) {
  static constexpr auto kNames = std::to_array<std::pair<std::string_view, Quirk>>({
      {"unified", Quirk::kUnified},
      {"mig", Quirk::kMig},
      {"lost", Quirk::kLost},
      {"hung", Quirk::kHung},
      {"exclusive", Quirk::kExclusive},
      {"prohibited", Quirk::kProhibited},
      {"no-fabric", Quirk::kNoFabric},
      {"no-events", Quirk::kNoEvents},
  });
  for (const auto& [known, quirk] : kNames) {
    if (known == name) return quirk;
  }
  return std::nullopt;
}

Result<std::vector<SimulatedCard>> ParseCards(std::string_view text) {
  std::vector<SimulatedCard> cards;
  for (const std::string_view piece : Pieces(text, ',')) {
    auto card = ParseCard(piece, static_cast<unsigned>(cards.size()));
    if (!card) {
      return InvalidError(
          "\"" + std::string(piece) + "\" is not a card",
          "write MODEL:SIZE, from 1Mi to 4Ti, with commas between cards, as in T4:16Gi,L4:24Gi");
    }
    if (std::ranges::contains(cards, card->minor, &SimulatedCard::minor)) {
      return InvalidError("two cards have minor number " + std::to_string(card->minor), "give each its own");
    }
    if (cards.size() == kMostCards) return InvalidError("at most 64 cards can be simulated", "list fewer");
    cards.push_back(std::move(*card));
  }
  return cards;
}

}  // namespace gpuslice::simgpu
