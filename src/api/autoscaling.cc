#include "api/autoscaling.h"

#include <array>

#include "api/fields/node_rules.h"
#include "api/mobility.h"
#include "base/text.h"

namespace gpuslice {
namespace {

constexpr std::array kGuardKeys = {"cluster-autoscaler.kubernetes.io/scale-down-disabled",
                                   kDoNotDisruptAnnotation};

}  // namespace

Json PlaceholderPod(const std::string& name, const std::string& pool, const Json& rules, Host host) {
  const JsonObject alone = {
      {"topologyKey", kHostnameLabel},
      {"namespaceSelector", JsonObject()},
      {"labelSelector", JsonObject{{"matchLabels", JsonObject{{kOccupiesLabel, "true"}}}}}};
  // It never runs. The security context is for namespaces that admit only restricted pods.
  const JsonObject container = {
      {"name", "none"},
      {"image", "none"},
      {"resources", JsonObject{{"requests", JsonObject{{"cpu", std::to_string(host.millicores) + "m"},
                                                       {"memory", ToQuantity(host.memory)}}}}},
      {"securityContext", JsonObject{{"allowPrivilegeEscalation", false},
                                     {"runAsNonRoot", true},
                                     {"capabilities", JsonObject{{"drop", JsonArray(1, "ALL")}}},
                                     {"seccompProfile", JsonObject{{"type", "RuntimeDefault"}}}}}};
  Json spec = rules;
  spec.set_at_pointer(std::string("/affinity/podAntiAffinity/") + kRequiredAffinity, JsonArray(1, alone));
  spec.as_object().insert({{"schedulerName", kPlaceholderScheduler},
                           {"automountServiceAccountToken", false},
                           {"containers", JsonArray(1, container)}});
  return JsonObject{
      {"apiVersion", "v1"},
      {"kind", "Pod"},
      {"metadata", JsonObject{{"name", name},
                              {"labels", JsonObject{{kOccupiesLabel, "true"}, {kPlaceholderLabel, pool}}}}},
      {"spec", std::move(spec)}};
}

Json UnschedulableStatus() {
  const JsonObject condition = {
      {"type", "PodScheduled"},
      {"status", "False"},
      {"reason", "Unschedulable"},
      {"message",
       "This pod never runs. It asks the autoscaler for one node, for pods that fit no GPU card."}};
  return JsonObject{{"status", JsonObject{{"conditions", JsonArray(1, condition)}}}};
}

Json StartupTaintRemoval(const Json& node) {
  const std::span<const Json> taints = ItemsOf(At(node, "spec", "taints"));
  JsonArray others;
  std::ranges::copy_if(taints, std::back_inserter(others),
                       [](const Json& it) { return At(it, "key") != kStartupTaint; });
  if (others.size() == taints.size()) return nullptr;
  return JsonObject{
      {"metadata", JsonObject{{"resourceVersion", TextAt(node, "metadata", "resourceVersion")}}},
      {"spec", JsonObject{{"taints", std::move(others)}}}};
}

bool Guard::IsComplete() const { return ours.size() + others.size() == kGuardKeys.size(); }

Guard ReadGuard(const Json& node) {
  const std::optional<std::string_view> mark = AnnotationOf(node, kGuardAnnotation);
  const std::vector<std::string> written = SplitList(mark.value_or(""));
  Guard guard{.is_marked = mark.has_value()};
  for (const char* key : kGuardKeys) {
    const std::optional<std::string_view> value = AnnotationOf(node, key);
    if (value)
      (value == "true" && std::ranges::contains(written, key) ? guard.ours : guard.others).insert(key);
  }
  return guard;
}

Json GuardPatch(const Guard& guard, bool guards, const std::string& version) {
  JsonObject annotations;
  std::vector<std::string> written;
  for (const char* key : kGuardKeys) {
    if (guard.others.contains(key)) continue;
    annotations[key] = guards ? Json("true") : Json();
    written.emplace_back(key);
  }
  annotations[kGuardAnnotation] = guards ? Json(Join(written, ",")) : Json();
  return JsonObject{{"metadata", JsonObject{{"resourceVersion", version}, {"annotations", annotations}}}};
}

}  // namespace gpuslice
