#include "api/usage.h"

namespace gpuslice {
namespace {

constexpr double kMostFigure = 1e15;

double RatioOf(const Json& percent) {
  return static_cast<double>(std::clamp<std::int64_t>(IntegerOf(percent).value_or(0), 0, 100)) / 100;
}

}  // namespace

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
  JsonObject busy;
  for (const auto& [uuid, ratio] : use.busy_ratios) busy[uuid] = Percent(ratio);
  JsonArray times;
  for (const GpuTime& each : use.times) {
    times.push_back({{"podUID", each.pod_uid},
                     {"container", each.container},
                     {"card", each.card},
                     {"busyMilliseconds", std::llround(std::min(each.busy_seconds * 1000, kMostFigure))},
                     {"busyPercent", Percent(each.busy_ratio)},
                     {"idleSeconds", each.idle_seconds}});
  }
  return ToText(JsonObject{{"node", use.node},
                           {"cards", cards},
                           {"containers", containers},
                           {"busyPercent", busy},
                           {"gpuTime", times}});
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
  for (const auto& card : MembersOf(At(report, "busyPercent")))
    use.busy_ratios[card.key()] = RatioOf(card.value());
  for (const Json& each : ItemsOf(At(report, "gpuTime"))) {
    use.times.push_back(
        {.pod_uid = TextAt(each, "podUID"),
         .container = TextAt(each, "container"),
         .card = TextAt(each, "card"),
         .busy_seconds = std::max(static_cast<double>(number(each, "busyMilliseconds")) / 1000, 0.0),
         .busy_ratio = RatioOf(At(each, "busyPercent")),
         .idle_seconds = std::max<std::int64_t>(number(each, "idleSeconds"), 0)});
  }
  return use;
}

}  // namespace gpuslice
