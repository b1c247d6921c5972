#include "api/usage.h"

namespace gpuslice {

std::string WriteUse(const NodeUse& use) {
  JsonArray cards;
  for (const auto& [uuid, used] : use.cards) cards.push_back({{"uuid", uuid}, {"usedBytes", used.count()}});
  JsonArray containers;
  for (const ContainerUse& each : use.containers) {
    containers.push_back({{"podUID", each.pod_uid},
                          {"container", each.container},
                          {"card", each.card},
                          {"usedBytes", each.used.count()},
                          {"peakBytes", each.peak.count()},
                          {"refusals", each.refusals}});
  }
  return ToText(JsonObject{{"node", use.node}, {"cards", cards}, {"containers", containers}});
}

std::optional<NodeUse> ReadUse(std::string_view text, const std::string& node) {
  const Json report = ParseJson(text).value_or(nullptr);
  if (TextAt(report, "node") != node) return std::nullopt;
  const auto number = [](const Json& entry, const char* key) {
    return IntegerOf(At(entry, key)).value_or(0);
  };
  NodeUse use{.node = node};
  for (const Json& card : ItemsOf(At(report, "cards")))
    use.cards[TextAt(card, "uuid")] = Bytes(number(card, "usedBytes"));
  for (const Json& each : ItemsOf(At(report, "containers"))) {
    use.containers.push_back({.pod_uid = TextAt(each, "podUID"),
                              .container = TextAt(each, "container"),
                              .card = TextAt(each, "card"),
                              .used = Bytes(number(each, "usedBytes")),
                              .peak = Bytes(number(each, "peakBytes")),
                              .refusals = number(each, "refusals")});
  }
  return use;
}

}  // namespace gpuslice
