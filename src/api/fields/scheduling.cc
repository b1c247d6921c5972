#include "api/fields/scheduling.h"

#include <absl/time/time.h>

namespace gpuslice {
namespace {

Controller ReadOwner(const Json& pod) {
  if (AnnotationOf(pod, "kubernetes.io/config.mirror")) return Controller::kKubelet;
  for (const Json& owner : ItemsOf(At(pod, "metadata", "ownerReferences"))) {
    if (At(owner, "controller") == true)
      return TextOf(At(owner, "kind")) == "DaemonSet" ? Controller::kDaemonSet : Controller::kController;
  }
  return Controller::kNone;
}

Readiness ReadReadiness(const Json& pod) {
  if (TextOf(At(pod, "status", "phase")) == "Pending") return Readiness::kPending;
  return TextOf(At(ConditionOf(pod, "Ready"), "status")) == "True" ? Readiness::kReady : Readiness::kNotReady;
}

std::vector<std::string> ReadVolumeClaims(const Json& pod) {
  std::vector<std::string> claims;
  for (const Json& volume : ItemsOf(At(pod, "spec", "volumes"))) {
    if (At(volume, "ephemeral").is_object()) {
      claims.push_back(TextAt(pod, "metadata", "name") + "-" + TextAt(volume, "name"));
    } else if (const Json& source = At(volume, "persistentVolumeClaim"); source.is_object()) {
      claims.push_back(TextAt(source, "claimName"));
    }
  }
  return claims;
}

}  // namespace

void ReadSchedulingFacts(const Json& object, bool may_get_cards, Pod& pod) {
  pod.owner = ReadOwner(object);
  if (!may_get_cards) return;
  pod.priority_class = InternedText(TextAt(object, "spec", "priorityClassName"));
  if (absl::Time created; absl::ParseTime(
          absl::RFC3339_full, TextOf(At(object, "metadata", "creationTimestamp")), &created, nullptr))
    pod.created = absl::ToUnixSeconds(created);
  if (pod.node.empty()) {
    pod.volume_claims = ReadVolumeClaims(object);
    return;
  }
  pod.readiness = ReadReadiness(object);
  pod.labels = InternedText(ToText(At(object, "metadata", "labels")));
}

TextMap LabelsOf(const Pod& pod) { return ToTextMap(ParseJson(pod.labels.view()).value_or(nullptr)); }

}  // namespace gpuslice
