#include "dialect/records.h"

#include <format>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "dialect/gpushare.h"

namespace gpuslice {
namespace {

constexpr std::int64_t kVersion = 1;

JsonObject WriteUnits(MemoryUnit unit) { return {{gpushare::kMemory, ToString(unit)}}; }

std::optional<MemoryUnit> ReadUnit(const Json& record) {
  return ParseMemoryUnit(TextAt(record, "units", gpushare::kMemory));
}

std::optional<int> ReadCardNumber(const Json& value) {
  const auto number = IntegerOf(value);
  return number && *number >= 0 && *number < 65536 ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::optional<Card> ReadCard(const Json& card) {
  const auto index = ReadCardNumber(At(card, "index"));
  const auto minor = ReadCardNumber(At(card, "minor"));
  const std::int64_t bytes = IntegerOf(At(card, "bytes")).value_or(0);
  const bool* healthy = At(card, "healthy").if_bool();
  if (!index || !minor || bytes <= 0 || healthy == nullptr || TextAt(card, "uuid").empty()) {
    return std::nullopt;
  }
  return Card{.id = TextAt(card, "uuid"),
              .index = *index,
              .minor = *minor,
              .model = TextAt(card, "model"),
              .size = Bytes(bytes),
              .healthy = *healthy};
}

Result<std::vector<Card>> ReadCards(const Json& record) {
  const auto version = IntegerOf(At(record, "version"));
  if (version > kVersion) return std::unexpected("was written by a newer gpuslice; upgrade this program");
  const auto damaged = std::unexpected("is damaged; restart gpuslice-agent on the node");
  if (version != kVersion || !At(record, "cards").is_array() || !ReadUnit(record)) return damaged;
  std::vector<Card> cards;
  std::set<std::string> ids;
  for (const Json& entry : ItemsOf(At(record, "cards"))) {
    std::optional<Card> card = ReadCard(entry);
    if (!card || !ids.insert(card->id).second) return damaged;
    cards.push_back(std::move(*card));
  }
  return cards;
}

}  // namespace

std::string WriteCardsRecord(const Node& node) {
  JsonArray cards;
  for (const Card& card : node.cards) {
    cards.push_back({{"uuid", card.id},
                     {"index", card.index},
                     {"minor", card.minor},
                     {"model", card.model},
                     {"bytes", card.size.count()},
                     {"healthy", card.healthy}});
  }
  JsonObject record = {{"version", kVersion}, {"cards", cards}, {"units", WriteUnits(node.unit)}};
  if (!node.fault.empty()) record["fault"] = node.fault;
  return ToText(record);
}

void ReadCardsRecord(std::string_view text, Node& node) {
  const Json record = ParseJson(text).value_or(nullptr);
  auto cards = ReadCards(record);
  if (!cards) {
    node.fault = std::format("its {} annotation {}", kCardsAnnotation, cards.error());
    return;
  }
  node.cards = std::move(*cards);
  node.unit = ReadUnit(record).value_or(node.unit);
  node.fault = Printable(Shorten(TextAt(record, "fault"), 600));
}

std::string WritePlacementRecord(const std::string& uid, const Placement& placement) {
  JsonObject containers;
  for (const auto& [name, ids] : placement.cards) containers[name] = JsonArray(ids.begin(), ids.end());
  JsonObject record = {{"version", kVersion}, {"uid", uid}, {"containers", containers}};
  if (placement.unit) record["units"] = WriteUnits(*placement.unit);
  return ToText(record);
}

std::optional<Placement> ReadPlacementRecord(std::string_view text, const std::string& uid) {
  const Json record = ParseJson(text).value_or(nullptr);
  if (At(record, "uid").is_string() && TextAt(record, "uid") != uid) return std::nullopt;
  Placement placement;
  if (IntegerOf(At(record, "version")) != kVersion || !At(record, "uid").is_string()) return placement;
  placement.unit = ReadUnit(record);
  for (const auto& container : MembersOf(At(record, "containers"))) {
    std::vector<std::string>& ids = placement.cards[container.key()];
    for (const Json& id : ItemsOf(container.value())) ids.emplace_back(TextOf(id));
  }
  return placement;
}

}  // namespace gpuslice
