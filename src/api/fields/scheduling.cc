#include "api/fields/scheduling.h"

#include <absl/time/time.h>

#include "api/fields/node_rules.h"

namespace gpuslice {
namespace {

Controller ReadOwner(const Json& pod) {
  if (AnnotationOf(pod, "kubernetes.io/config.mirror")) return Controller::kKubelet;
  const Json& owner = ControllerOf(pod);
  if (owner.is_null()) return Controller::kNone;
  return TextOf(At(owner, "kind")) == "DaemonSet" ? Controller::kDaemonSet : Controller::kController;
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

InternedText ReadExclusions(const Json& pod) {
  JsonObject exclusions;
  const Json& terms = At(pod, "spec", "affinity", "podAntiAffinity", kRequiredAffinity);
  if (!ItemsOf(terms).empty()) exclusions["terms"] = terms;
  JsonArray ports;
  for (const Json* container : ContainersOf(pod)) {
    for (const Json& port : ItemsOf(At(*container, "ports"))) {
      if (IntegerOf(At(port, "hostPort")) > 0) ports.push_back(At(port, "hostPort"));
    }
  }
  if (!ports.empty()) exclusions["ports"] = std::move(ports);
  return exclusions.empty() ? InternedText() : InternedText(ToText(exclusions));
}

InternedText ReadNodeRules(const Json& spec) {
  JsonObject rules;
  for (const char* rule : {"nodeSelector", "tolerations"}) {
    if (!At(spec, rule).is_null()) rules[rule] = At(spec, rule);
  }
  if (const Json& required = At(spec, "affinity", "nodeAffinity", kRequiredAffinity); !required.is_null())
    rules["affinity"] = JsonObject{{"nodeAffinity", JsonObject{{kRequiredAffinity, required}}}};
  return InternedText(ToText(rules));
}

}  // namespace

void ReadSchedulingFacts(const Json& object, bool may_get_cards, Pod& pod) {
  pod.owner = ReadOwner(object);
  pod.labels = InternedText(ToText(At(object, "metadata", "labels")));
  pod.exclusions = ReadExclusions(object);
  if (!may_get_cards) return;
  pod.node_rules = ReadNodeRules(At(object, "spec"));
  pod.priority_class = InternedText(TextAt(object, "spec", "priorityClassName"));
  if (absl::Time created; absl::ParseTime(
          absl::RFC3339_full, TextOf(At(object, "metadata", "creationTimestamp")), &created, nullptr))
    pod.created = absl::ToUnixSeconds(created);
  pod.volume_claims = ReadVolumeClaims(object);
  if (!pod.node.empty()) pod.readiness = ReadReadiness(object);
}

const Json& ControllerOf(const Json& pod) {
  static const Json kNone;
  for (const Json& owner : ItemsOf(At(pod, "metadata", "ownerReferences"))) {
    if (At(owner, "controller") == true) return owner;
  }
  return kNone;
}

TextMap LabelsOf(const Pod& pod) { return ToTextMap(ParseJson(pod.labels.view()).value_or(nullptr)); }

}  // namespace gpuslice
