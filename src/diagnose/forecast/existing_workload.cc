#include "diagnose/forecast/existing_workload.h"

#include <absl/strings/strip.h>

#include "api/fields/node_rules.h"
#include "base/text.h"

namespace gpuslice::diagnose {
namespace {

std::string_view FirstLabelOf(std::string_view domain) { return domain.substr(0, domain.find('.')); }

// A count or a percentage. Kubernetes rounds one of the two up.
std::int64_t ShareOf(std::int64_t replicas, const Json& amount, bool rounds_up) {
  if (const auto count = IntegerOf(amount)) return *count;
  const std::int64_t percent = ParseInteger(absl::StripSuffix(TextOf(amount), "%")).value_or(25);
  return ((replicas * std::clamp<std::int64_t>(percent, 0, 100)) + (rounds_up ? 99 : 0)) / 100;
}

}  // namespace

bool BelongsTo(const Json& pod, const manifests::Object& object, const Json& live) {
  const Json& uid = At(live, "metadata", "uid");
  const auto is_it = [&](const Json& metadata) { return At(metadata, "uid") == uid; };
  const std::span<const Json> owners = ItemsOf(At(pod, "metadata", "ownerReferences"));
  if (is_it(At(pod, "metadata")) || std::ranges::any_of(owners, is_it)) return true;
  const TextMap labels = ToTextMap(At(pod, "metadata", "labels"));
  // A Deployment and a Rollout own their pods through ReplicaSets, which are named after them.
  const auto is_its_replica_set = [&](const Json& owner) {
    const std::string name = TextAt(owner, "name");
    return TextAt(owner, "kind") == "ReplicaSet" &&
           name.substr(0, name.rfind('-')) == object.name.substr(0, 242);
  };
  if (std::ranges::any_of(owners, is_its_replica_set) && SelectsLabels(At(live, "spec", "selector"), labels))
    return true;
  // Others put the object's name in a label of their own domain, as in jobset.sigs.k8s.io/jobset-name.
  const std::string group = object.Group();
  return !object.IsBuiltIn() && std::ranges::any_of(labels, [&](const auto& label) {
    return label.second == object.name && label.first.contains('/') &&
           FirstLabelOf(label.first) == FirstLabelOf(group);
  });
}

bool KeepsItsPods(const manifests::Object& object, const Json& live, const Json& stored) {
  if (stored.is_null()) return false;
  if (object.Is("Pod") || object.Is("Job"))
    return true;  // The API server lets neither change in what counts here.
  if (!object.IsBuiltIn()) return At(live, "spec") == At(stored, "spec");
  const Json& before = At(live, "spec", "template");
  const Json& after = At(stored, "spec", "template");
  // kubectl apply keeps what others have added, such as the annotation of kubectl rollout restart.
  const auto are_kept = [&](const char* member) {
    return std::ranges::includes(ToTextMap(At(before, "metadata", member)),
                                 ToTextMap(At(after, "metadata", member)));
  };
  return At(before, "spec") == At(after, "spec") && are_kept("labels") && are_kept("annotations");
}

std::optional<std::int64_t> MostUnavailable(const manifests::Object& object, std::int64_t replicas) {
  const Json& strategy = At(object.json, "spec", "strategy");
  if (!object.Is("Deployment") || TextAt(strategy, "type") == "Recreate") return std::nullopt;
  const std::int64_t surge = ShareOf(replicas, At(strategy, "rollingUpdate", "maxSurge"), /*rounds_up=*/true);
  const std::int64_t down =
      ShareOf(replicas, At(strategy, "rollingUpdate", "maxUnavailable"), /*rounds_up=*/false);
  return std::clamp<std::int64_t>(down, surge == 0 ? 1 : 0, std::max<std::int64_t>(replicas, 1));
}

}  // namespace gpuslice::diagnose
