#include <fmt/format.h>

#include "base/text.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

// A Deployment copies its ReplicaSet's failure into a condition. A DaemonSet has only its events.
std::string LastCreationFailure(const DoctorContext& context, const Workload& workload) {
  if (workload.kind == "deployment") return TextAt(ConditionOf(workload.object, "ReplicaFailure"), "message");
  std::pair<std::string, std::string> last;
  for (const Json& event : EventsWithReason(context, "FailedCreate")) {
    if (At(event, "involvedObject", "uid") == At(workload.object, "metadata", "uid"))
      last = std::max(last, {TextAt(event, "lastTimestamp"), TextAt(event, "message")});
  }
  return last.second;
}

}  // namespace

Flaw WhyPodsAreRefused(const DoctorContext& context, const Workload& workload) {
  const std::string failure = LastCreationFailure(context, workload);
  if (failure.empty()) return {};
  const std::string object = workload.kind + " " + ArgumentsFor(workload.object);
  if (!failure.contains("violates PodSecurity")) {
    return Flaw("the API server refused its pod: " + Printable(Shorten(failure, 300)),
                "kubectl describe " + object);
  }
  // The controller would otherwise wait out its back-off, which grows to a quarter of an hour.
  return Flaw(
      "Pod Security refuses its pod",
      fmt::format("kubectl label --overwrite namespace {} pod-security.kubernetes.io/enforce=privileged "
                  "&& kubectl rollout restart {}",
                  ShellWord(TextAt(workload.object, "metadata", "namespace")), object));
}

}  // namespace gpuslice::diagnose
