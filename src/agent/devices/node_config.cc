#include "agent/devices/node_config.h"

#include <fmt/format.h>

#include "base/text.h"
#include "model/quantity.h"

namespace gpuslice::agent {

Result<std::vector<std::string>> ReadExcluded(std::string_view list) {
  std::vector<std::string> entries = SplitWords(list);
  for (const std::string& entry : entries) {
    if (ParseInteger(entry).value_or(-1) < 0 && !Lowercase(entry).starts_with("gpu-")) {
      return InvalidError(
          fmt::format(R"(takes indexes or UUIDs, such as 2,3, not "{}")", Shorten(entry, 60)));
    }
  }
  return entries;
}

Result<std::vector<std::string>> ReadOnDemand(std::string_view list) {
  if (EqualsIgnoreCase(Trim(list), "all")) return std::vector<std::string>{"all"};
  return ReadExcluded(list).transform_error([](const Error& error) { return error.Within("is all, or "); });
}

Result<NodeConfig> Overridden(NodeConfig by_flags, const TextMap& annotations) {
  const auto mistake = [&](const char* annotation, const std::string& what) {
    return InvalidError(fmt::format("the node's annotation {} {}", annotation, what));
  };
  if (annotations.contains(kExcludeAnnotation)) {
    auto excluded = ReadExcluded(annotations.at(kExcludeAnnotation));
    if (!excluded) return mistake(kExcludeAnnotation, excluded.error().Text());
    by_flags.excluded = std::move(*excluded);
  }
  if (annotations.contains(kOnDemandAnnotation)) {
    auto on_demand = ReadOnDemand(annotations.at(kOnDemandAnnotation));
    if (!on_demand) return mistake(kOnDemandAnnotation, on_demand.error().Text());
    by_flags.on_demand = std::move(*on_demand);
  }
  if (annotations.contains(kReserveAnnotation)) {
    const auto reserve = ParseSize(Trim(annotations.at(kReserveAnnotation)));
    if (!reserve) return mistake(kReserveAnnotation, "takes a size with its unit, such as 512Mi");
    by_flags.reserve = *reserve;
  }
  if (annotations.contains(kMostPodsAnnotation)) {
    const std::int64_t most = ParseInteger(Trim(annotations.at(kMostPodsAnnotation))).value_or(-1);
    if (most < 0 || most > 256)
      return mistake(kMostPodsAnnotation, "takes a whole number from 1 to 256, or 0 for no cap");
    by_flags.most_pods = static_cast<int>(most);
  }
  return by_flags;
}

bool IsExcluded(const Card& card, const NodeConfig& choices) { return IsListed(card, choices.excluded); }

bool IsLeaving(const Card& card, const NodeConfig& choices) {
  return IsExcluded(card, choices) ||
         (card.mig.kind == Mig::Kind::kOnDemand && !IsListed(card, choices.on_demand));
}

}  // namespace gpuslice::agent
