#include "api/records.h"

#include <fmt/format.h>

#include <array>
#include <ranges>
#include <set>

#include "api/card_layout.h"
#include "api/compat/gpushare.h"
#include "api/compat/volcano.h"
#include "base/json.h"
#include "base/text.h"
#include "base/url.h"
#include "model/quantity.h"
#include "model/quoted.h"

namespace gpuslice {
namespace {

constexpr std::int64_t kVersion = 1;

// What is at its default is left out of a record, here and below.
JsonObject WriteUnits(Units units) {
  JsonObject written = {{gpushare::kMemory, ToString(units.gpushare)}};
  if (units.volcano_mebibytes != 1) written[volcano::kMemory] = fmt::format("{}MiB", units.volcano_mebibytes);
  return written;
}

std::optional<Units> ReadUnits(const Json& record) {
  const auto unit = ParseMemoryUnit(TextAt(record, "units", gpushare::kMemory));
  if (!unit) return std::nullopt;
  const Bytes factor = ParseSize(TextAt(record, "units", volcano::kMemory)).value_or(MiB(1));
  return Units{.gpushare = *unit,
               .volcano_mebibytes = std::max<std::int64_t>(UnitsToHold(factor, MemoryUnit::kMiB), 1)};
}

// It goes into a URL, where it must name no other host or path.
bool IsAddressAndPort(const std::string& text) {
  const std::optional<Authority> authority = ParseAuthority(text);
  return authority && authority->is_address && authority->has_port;
}

std::optional<int> ReadCardNumber(const Json& value) {
  const auto number = IntegerOf(value);
  return number && *number >= 0 && *number < 65536 ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

void WriteFault(const Card& card, JsonObject& entry) {
  if (!card.fault.empty()) entry["fault"] = card.fault;
  if (!card.remedy.empty()) entry["remedy"] = card.remedy;
  if (!card.reset_id.empty()) entry["resetID"] = card.reset_id;
}

Card WithFaultIn(const Json& entry, Card card) {
  card.fault = Printable(Shorten(TextAt(entry, "fault"), 200));
  card.remedy = Printable(Shorten(TextAt(entry, "remedy"), 200));
  card.reset_id = Shorten(TextAt(entry, "resetID"), 100);
  return card;
}

JsonObject WriteShare(Share share) { return {{"bytes", share.memory.count()}, {"compute", share.compute}}; }

Share ReadShare(const Json& entry) {
  return {.memory = Bytes(IntegerOf(At(entry, "bytes")).value_or(0)),
          .compute =
              std::clamp<std::int64_t>(IntegerOf(At(entry, "compute")).value_or(0), 0, Load::kMostCompute)};
}

JsonObject WriteShares(const Shares& shares) {
  JsonObject written;
  for (const auto& [name, share] : shares) written[name] = WriteShare(share);
  return written;
}

Shares ReadShares(const Json& written) {
  Shares shares;
  for (const auto& entry : MembersOf(written)) shares[entry.key()] = ReadShare(entry.value());
  return shares;
}

void WriteAgent(const Node& node, JsonObject& record) {
  if (node.agent_version.empty()) return;
  JsonObject agent = {{"version", node.agent_version}, {"address", node.agent_address}};
  if (!node.agent_pod.empty()) agent["pod"] = node.agent_pod;
  record["agent"] = std::move(agent);
}

void WriteResizes(const Node& node, JsonObject& record) {
  if (node.resizes.empty()) return;
  JsonObject resizes;
  for (const auto& [uid, resize] : node.resizes) {
    JsonObject entry = {{"granted", WriteShares(resize.granted)}};
    if (resize.ask_id != 0) entry.insert({{"asked", WriteShares(resize.asked)}, {"ask", resize.ask_id}});
    resizes[uid] = std::move(entry);
  }
  record["resizes"] = std::move(resizes);
  if (node.freed != Share()) record["freed"] = WriteShare(node.freed);
}

void ReadResizes(const Json& record, Node& node) {
  node.freed = ReadShare(At(record, "freed"));
  for (const auto& entry : MembersOf(At(record, "resizes"))) {
    Resize& resize = node.resizes[entry.key()] = {.granted = ReadShares(At(entry.value(), "granted")),
                                                  .ask_id = IntegerOf(At(entry.value(), "ask")).value_or(0)};
    if (resize.ask_id != 0) resize.asked = ReadShares(At(entry.value(), "asked"));
  }
}

std::optional<Card> ReadCard(const Json& card) {
  const auto index = ReadCardNumber(At(card, "index"));
  const auto minor = ReadCardNumber(At(card, "minor"));
  const Bytes grown(IntegerOf(At(card, "grownBytes")).value_or(0));
  const std::int64_t bytes = IntegerOf(At(card, "bytes")).value_or(0);
  const bool* healthy = At(card, "healthy").if_bool();
  std::optional<Mig> mig = ReadMig(At(card, "mig"));
  if (!mig || !index || !minor || bytes <= 0 || healthy == nullptr || TextAt(card, "uuid").empty()) {
    return std::nullopt;
  }
  return WithFaultIn(card, {.id = TextAt(card, "uuid"),
                            .index = *index,
                            .minor = *minor,
                            .model = TextAt(card, "model"),
                            .size = Bytes(bytes),
                            .healthy = *healthy,
                            .most_pods = ReadCardNumber(At(card, "maxPods")).value_or(Card::kAnyNumber),
                            .foreign = Bytes(IntegerOf(At(card, "foreignBytes")).value_or(0)),
                            .withheld = Bytes(IntegerOf(At(card, "withheldBytes")).value_or(0)) - grown,
                            .numa_node = ReadCardNumber(At(card, "numaNode")).value_or(-1),
                            .mig = std::move(*mig),
                            .context = Bytes(IntegerOf(At(card, "contextBytes")).value_or(0)),
                            .grown = {.memory = grown}});
}

Result<std::vector<Card>> ReadCards(const Json& record) {
  const auto version = IntegerOf(At(record, "version"));
  if (version > kVersion) return InvalidError("was written by a newer gpuslice", "upgrade this program");
  const auto damaged = InvalidError("is damaged", "restart gpuslice-agent on the node");
  if (version != kVersion || !At(record, "cards").is_array() || !ReadUnits(record)) return damaged;
  const std::array lists = {ItemsOf(At(record, "cards")), ItemsOf(At(record, "onDemandCards"))};
  if (std::ssize(lists[0]) + std::ssize(lists[1]) > Node::kMostCards) {
    return TooLargeError(fmt::format("lists more than the limit of {} cards", Node::kMostCards),
                         "exclude some");
  }
  std::vector<Card> cards;
  std::set<std::string> ids;
  for (const Json& entry : std::views::join(lists)) {
    std::optional<Card> card = ReadCard(entry);
    if (!card || !ids.insert(card->id).second) return damaged;
    cards.push_back(std::move(*card));
  }
  if (!lists[1].empty()) std::ranges::stable_sort(cards, {}, &Card::index);
  return cards;
}

JsonObject WriteCard(const Card& card) {
  JsonObject entry = {{"uuid", card.id},     {"index", card.index},        {"minor", card.minor},
                      {"model", card.model}, {"bytes", card.size.count()}, {"healthy", card.healthy}};
  WriteFault(card, entry);
  if (card.context > Bytes()) entry["contextBytes"] = card.context.count();
  if (card.most_pods != Card::kAnyNumber) entry["maxPods"] = card.most_pods;
  if (card.foreign > Bytes()) entry["foreignBytes"] = card.foreign.count();
  // Version 0.1.0 counts every pod by its spec, so it is shown the growth as withheld.
  if (const Bytes both = card.withheld + card.grown.memory; both > Bytes())
    entry["withheldBytes"] = both.count();
  if (card.grown.memory > Bytes()) entry["grownBytes"] = card.grown.memory.count();
  if (card.numa_node >= 0) entry["numaNode"] = card.numa_node;
  if (IsMig(card)) entry["mig"] = WriteMig(card.mig);
  return entry;
}

}  // namespace

std::string WriteCardsRecord(const Node& node) {
  JsonArray cards;
  JsonArray on_demand;  // Apart, because version 0.1.0 would book ordinary shares on them.
  for (const Card& card : node.cards)
    (card.mig.kind == Mig::Kind::kOnDemand ? on_demand : cards).emplace_back(WriteCard(card));
  JsonObject record = {{"version", kVersion}, {"cards", cards}, {"units", WriteUnits(node.units)}};
  if (!on_demand.empty()) record["onDemandCards"] = std::move(on_demand);
  if (!node.links.empty()) record["links"] = WriteLinks(node);
  if (node.spellings != DefaultSpellings()) {
    JsonArray& names = record["spellings"].emplace_array();
    for (const Spelling spelling : node.spellings) names.emplace_back(ToString(spelling));
  }
  if (!node.status_only.empty())
    record["statusOnly"] = JsonArray(node.status_only.begin(), node.status_only.end());
  if (node.excluded_cards > 0) record["excludedCards"] = node.excluded_cards;
  for (const Card& card : node.left_out) {
    JsonObject entry = {{"uuid", card.id}, {"index", card.index}, {"model", card.model}};
    WriteFault(card, entry);
    record.emplace("leftOut", JsonArray()).first->value().as_array().emplace_back(std::move(entry));
  }
  WriteResizes(node, record);
  if (!node.idle_pods.empty()) record["idlePods"] = JsonArray(node.idle_pods.begin(), node.idle_pods.end());
  WriteAgent(node, record);
  if (node.agent_is_away) record["away"] = true;
  if (node.serves_claims) record["dra"] = true;
  if (!node.fault.empty()) {
    const Advice fault = node.fault.advice();
    record["fault"] = fault.Text();  // All that earlier releases read.
    record["faultCause"] = fault.cause;
    if (!fault.remedy.empty()) record["faultRemedy"] = fault.remedy;
    if (node.lacks_nvml) record["lacksNVML"] = true;
  }
  return ToText(record);
}

void ReadCardsRecord(std::string_view text, Node& node) {
  const Json record = ParseJson(text).value_or(nullptr);
  node.agent_version = Shorten(TextAt(record, "agent", "version"), 63);
  node.agent_pod = Shorten(TextAt(record, "agent", "pod"), 63 + 1 + 253);
  if (const std::string address = TextAt(record, "agent", "address"); IsAddressAndPort(address))
    node.agent_address = address;
  auto cards = ReadCards(record);
  if (!cards) {
    node.fault = Flaw(fmt::format("its {} annotation {}", kCardsAnnotation, cards.error().cause),
                      cards.error().remedy);
    return;
  }
  node.cards = std::move(*cards);
  ReadLinks(At(record, "links"), node);
  ReadResizes(record, node);
  for (const Json& uid : ItemsOf(At(record, "idlePods"))) node.idle_pods.emplace(TextOf(uid));
  node.agent_is_away = At(record, "away") == true;
  node.serves_claims = At(record, "dra") == true;
  node.excluded_cards = ReadCardNumber(At(record, "excludedCards")).value_or(0);
  for (const Json& entry : ItemsOf(At(record, "leftOut")) | std::views::take(Node::kMostCards)) {
    node.left_out.push_back(WithFaultIn(entry, {.id = Shorten(TextAt(entry, "uuid"), 100),
                                                .index = ReadCardNumber(At(entry, "index")).value_or(0),
                                                .model = Shorten(TextAt(entry, "model"), 100),
                                                .healthy = false}));
  }
  node.units = ReadUnits(record).value_or(node.units);
  if (At(record, "spellings").is_array()) node.spellings.clear();
  for (const Json& name : ItemsOf(At(record, "spellings"))) {
    if (const auto spelling = ParseSpelling(TextOf(name))) node.spellings.insert(*spelling);
  }
  for (const Json& resource : ItemsOf(At(record, "statusOnly"))) node.status_only.emplace(TextOf(resource));
  const auto text_at = [&](const char* member) { return Printable(Shorten(TextAt(record, member), 600)); };
  node.fault =
      Flaw(text_at("faultCause"), text_at("faultRemedy")).Or(Flaw(ReadQuotedAdvice(text_at("fault"))));
  node.lacks_nvml = At(record, "lacksNVML") == true;
}

std::string WritePlacementRecord(const std::string& uid, const Placement& placement) {
  JsonObject containers;
  for (const auto& [name, ids] : placement.cards) containers[name] = JsonArray(ids.begin(), ids.end());
  JsonObject record = {{"version", kVersion}, {"uid", uid}, {"containers", containers}};
  if (placement.units) record["units"] = WriteUnits(*placement.units);
  if (placement.is_exclusive) record["exclusive"] = true;
  return ToText(record);
}

std::optional<Placement> ReadPlacementRecord(std::string_view text, const std::string& uid) {
  const Json record = ParseJson(text).value_or(nullptr);
  if (At(record, "uid").is_string() && TextAt(record, "uid") != uid) return std::nullopt;
  Placement placement;
  if (IntegerOf(At(record, "version")) != kVersion || !At(record, "uid").is_string()) return placement;
  placement.units = ReadUnits(record);
  placement.is_exclusive = At(record, "exclusive") == true;
  for (const auto& container : MembersOf(At(record, "containers"))) {
    std::vector<std::string>& ids = placement.cards[container.key()];
    for (const Json& id : ItemsOf(container.value())) ids.emplace_back(TextOf(id));
  }
  return placement;
}

bool IsNewerRecord(std::string_view text) {
  return IntegerOf(At(ParseJson(text).value_or(nullptr), "version")) > kVersion;
}

std::string WhyBookedOnEveryCard(const Pod& pod) {
  return pod.record_is_newer ? "its record was written by a newer gpuslice" : "its card is not known";
}

std::shared_ptr<const KeptRoom> ReadKeptRoom(std::string_view text) {
  const Json record = ParseJson(text).value_or(nullptr);
  const std::string_view node = TextOf(At(record, "node"));
  if (node.empty() || node.size() > 253) return nullptr;
  return std::make_shared<const KeptRoom>(
      std::string(node), std::max<std::int64_t>(IntegerOf(At(record, "until")).value_or(0), 0),
      At(record, "fromEquals") == true);
}

std::string WriteKeptRoom(const KeptRoom& kept) {
  return ToText(
      JsonObject{{"node", kept.node}, {"until", kept.until}, {"fromEquals", kept.holds_off_equals}});
}

}  // namespace gpuslice
