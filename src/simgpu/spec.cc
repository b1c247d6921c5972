#include "simgpu/spec.h"

#include <array>
#include <cctype>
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

// The largest are placed first. An instance of three slices goes last in the row, where it strands none.
Result<> PlaceInstances(std::vector<GpuInstance>& instances) {
  std::vector<GpuInstance*> by_size;
  by_size.reserve(instances.size());
  for (GpuInstance& instance : instances) by_size.push_back(&instance);
  std::ranges::stable_sort(by_size, std::greater(), [](const GpuInstance* it) {
    return std::pair(it->profile.memory_slices, it->profile.compute_slices);
  });
  std::vector<GpuInstance> placed;
  for (GpuInstance* instance : by_size) {
    std::vector<unsigned> starts = instance->profile.starts;
    if (instance->profile.compute_slices == 3) std::ranges::reverse(starts);
    const auto free = std::ranges::find_if(starts, [&](unsigned start) {
      return FitsBeside({.profile = instance->profile, .start = start}, placed);
    });
    if (free == starts.end()) {
      return InvalidError(
          "the card has no room for " + instance->profile.name + " beside its other MIG devices",
          "list fewer");
    }
    instance->start = *free;
    placed.push_back(*instance);
  }
  return {};
}

Result<> ReadInstances(std::string_view list, SimulatedCard& card) {
  std::vector<std::string> names;
  for (const std::string_view piece : Pieces(list, '+')) {
    if (piece == "me" && !names.empty()) {
      names.back() += "+me";
    } else {
      names.emplace_back(piece);
    }
  }
  const std::vector<Profile> profiles = ProfilesOf(card.model, card.size);
  for (const std::string& name : names) {
    const auto profile = std::ranges::find(profiles, name, &Profile::name);
    if (profile == profiles.end()) {
      std::string remedy = "write one of";
      for (const Profile& known : profiles) remedy.append(" ").append(known.name);
      return InvalidError("a card of that size has no MIG profile " + name, remedy);
    }
    card.instances.push_back({.profile = *profile});
  }
  card.quirk = Quirk::kMig;
  return PlaceInstances(card.instances);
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

Result<SimulatedCard> ParseCard(std::string_view text, unsigned index) {
  const auto no_card =
      InvalidError("\"" + std::string(text) + "\" is not a card",
                   "write MODEL:SIZE, from 1Mi to 4Ti, with commas between cards, as in T4:16Gi,L4:24Gi");
  const std::vector<std::string_view> fields = Pieces(text, ':');
  if (fields.size() < 2 || fields.size() > 3 || fields[0].size() > 90) return no_card;
  SimulatedCard card{
      .model = std::string(fields[0]), .size = ParseSize(fields[1]).value_or(Bytes()), .minor = index};
  if (card.size < MiB(1) || card.size > GiB(4096)) return no_card;
  if (fields.size() == 2) return card;
  std::string option(fields[2]);
  std::ranges::transform(option, option.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  if (option.starts_with("mig="))
    return ReadInstances(option.substr(4), card).transform([&] { return card; });
  if (!ReadOption(option, card)) return no_card;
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
  std::size_t counted = 0;
  for (const std::string_view piece : Pieces(text, ',')) {
    auto card = ParseCard(piece, static_cast<unsigned>(cards.size()));
    if (!card) return std::unexpected(card.error());
    if (std::ranges::contains(cards, card->minor, &SimulatedCard::minor)) {
      return InvalidError("two cards have minor number " + std::to_string(card->minor), "give each its own");
    }
    counted += card->quirk == Quirk::kMig ? 1 + kMostMigDevices : 1;
    if (counted > kMostCards)
      return InvalidError("at most 64 cards can be simulated, and one in MIG mode counts as 8", "list fewer");
    cards.push_back(std::move(*card));
  }
  return cards;
}

}  // namespace gpuslice::simgpu
