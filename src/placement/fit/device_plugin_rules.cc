#include "placement/fit/device_plugin_rules.h"

namespace gpuslice {
namespace {

std::optional<Refusal> WhyNotOffered(const ContainerRequest& container, const Node& node) {
  using enum Refusal::Cause;
  if (container.IsClaim()) {
    if (!node.serves_claims) return RefusalOf(kClaimsOff);
    if (!IsServing(node)) return RefusalOf(kNotOffered, "cards to claims");
    return std::nullopt;
  }
  if (node.has_agent && !node.spellings.contains(container.spelling))
    return RefusalOf(kSpellingOff, ToString(container.spelling));
  bool has_trigger = container.devices.empty();
  for (const auto& [resource, count] : container.devices) {
    const bool is_status_only = node.status_only.contains(resource);
    if (!node.offered.contains(resource))
      return RefusalOf(is_status_only && IsServing(node) ? kResourcePaused : kNotOffered, resource);
    has_trigger = has_trigger || !is_status_only;
  }
  if (!has_trigger) return RefusalOf(kNoTrigger, container.devices.begin()->first);
  return std::nullopt;
}

std::optional<Refusal> WhyNotOffered(const Request& request, const Node& node) {
  if (!request.flaw.empty() || node.cards.empty()) return std::nullopt;  // Placer has more to say.
  for (const ContainerRequest& container : request.containers) {
    if (std::optional<Refusal> refusal = WhyNotOffered(container, node)) return refusal;
  }
  return std::nullopt;
}

}  // namespace

DevicePluginRules::DevicePluginRules(const Request& request, const Node& node_class)
    : node_class_(node_class),
      unserved_(WhyNotOffered(request, node_class)),
      devices_(ExtendedCountsOf(request, node_class)) {}

Refusal DevicePluginRules::WhyTooFewDevices(const Occupancy& occupancy) const {
  const std::size_t i = ShortResource(occupancy);
  const std::string& resource = std::next(node_class_.offered.begin(), static_cast<std::ptrdiff_t>(i))->first;
  return RefusalOf(Refusal::Cause::kDevicesTaken, resource,
                   std::max<std::int64_t>(occupancy.extended_left[i], 0));
}

}  // namespace gpuslice
