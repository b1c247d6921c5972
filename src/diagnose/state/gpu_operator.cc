#include "diagnose/state/gpu_operator.h"

#include "base/text.h"

namespace gpuslice::diagnose {
namespace {

// Before 25.10, turning CDI on changed the handler's mode only together with cdi.default.
bool CdiSetsMode(const Json& policy) {
  const std::vector<std::string> version =
      Split(TextAt(policy, "metadata", "labels", "app.kubernetes.io/version"), '.');
  return At(policy, "spec", "cdi", "default") == true || version.size() < 2 ||
         std::pair(ParseInteger(version[0].substr(1)).value_or(99), ParseInteger(version[1]).value_or(99)) >=
             std::pair<std::int64_t, std::int64_t>(25, 10);
}

GpuOperator ReadPolicy(const Json& policy) {
  const Json& spec = At(policy, "spec");
  const auto is_on = [&](const char* part) { return At(spec, part, "enabled") != false; };
  const Json& upgrades = At(spec, "driver", "upgradePolicy");
  return {.policy = TextAt(policy, "metadata", "name"),
          .uses_nri = At(spec, "cdi", "nriPluginEnabled") == true,
          .uses_cdi_mode = is_on("toolkit") && At(spec, "cdi", "enabled") == true && CdiSetsMode(policy),
          .validates_plugin = is_on("devicePlugin"),
          .upgrades_driver = is_on("driver") && At(upgrades, "autoUpgrade") == true,
          .awaited_pods = TextAt(upgrades, "waitForCompletion", "podSelector")};
}

}  // namespace

Result<std::optional<GpuOperator>> ReadGpuOperator(const ClusterState& cluster, Reader& reader) {
  std::optional<GpuOperator> found;
  const auto listed = kube::List(
      reader.client(), {.resource = "clusterpolicies", .group = "nvidia.com/v1"}, std::chrono::seconds(30),
      [&] { found.reset(); },
      [&](const Json& policy) {
        if (TextAt(policy, "status", "state") != "ignored") found = ReadPolicy(policy);
      });
  // The API server refuses a user without the right before it looks whether the resource exists.
  const bool has_labels = std::ranges::any_of(cluster.nodes, [](const auto& node) {
    return node.second.traits.labels.Find("nvidia.com/gpu.present").has_value();
  });
  if (listed || listed.error().status == 404 || !has_labels) return found;
  reader.NoteGap("the GPU Operator is not checked, because listing clusterpolicies.nvidia.com failed: " +
                 kube::Describe(listed.error()));
  return std::unexpected(kube::ErrorOf(listed.error()));
}

}  // namespace gpuslice::diagnose
