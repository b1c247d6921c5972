#include "diagnose/state/pending_pod.h"

#include "api/pod.h"
#include "diagnose/state/own_objects.h"
#include "model/high_water.h"

namespace gpuslice::diagnose {

Counts ExtendedIn(const Json& resources) {
  Counts amounts;
  for (const auto& entry : MembersOf(resources)) {
    // Small enough that sums over any cluster cannot overflow.
    if (entry.key().contains('/'))
      amounts[entry.key()] = std::min(QuantityAt(resources, entry.key()).value_or(0), std::int64_t{1} << 46);
  }
  return amounts;
}

Counts ExtendedRequestOf(const Json& spec) {
  std::map<std::string, HighWater<std::int64_t>> peaks;
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : ItemsOf(At(spec, list))) {
      for (const auto& [name, amount] : ExtendedIn(At(container, "resources", "limits"))) {
        peaks[name].Add(amount, std::string_view(list) == "containers" || IsSidecar(container));
      }
    }
  }
  return MarksOf(peaks);
}

PendingPod ReadPendingPod(const Json& pod) {
  const Json& spec = At(pod, "spec");
  JsonObject rules;
  for (const char* member :
       {"nodeName", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints"}) {
    if (!At(spec, member).is_null()) rules[member] = At(spec, member);
  }
  return {.pod = ReadPod(pod),
          .rules = std::move(rules),
          .extended = ExtendedRequestOf(spec),
          .scheduler = FirstOf({TextAt(spec, "schedulerName"), kDefaultScheduler}),
          .age = AgeOf(TextAt(pod, "metadata", "creationTimestamp"))};
}

PendingPod ReadPendingPod(const Json& pod, const Ledger& ledger) {
  PendingPod pending = ReadPendingPod(pod);
  if (!pending.pod.claims) return pending;
  const std::size_t variants = ledger.WithClaims(pending.pod, 0).variants;
  pending.pod = ledger.WithClaims(pending.pod, variants - 1);
  if (variants > 1)
    pending.pod.request.warnings.emplace_back("only the last entry of each prioritized list is judged here");
  return pending;
}

}  // namespace gpuslice::diagnose
