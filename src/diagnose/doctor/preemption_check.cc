#include <fmt/format.h>

#include "diagnose/doctor/checks.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

constexpr const char* kRiskWithoutVerb =
    "kube-scheduler evicts pods from nodes that are short of CPU or memory for a GPU pod that may then get "
    "no card, again and again, whatever scheduler.preemption says";

// A GPU pod for which kube-scheduler could evict some pod, or null.
const Pod* FindPreemptor(const Ledger& ledger) {
  std::vector<const Pod*> pods = ledger.Waiting();
  std::int32_t lowest = std::numeric_limits<std::int32_t>::max();
  for (const Node* node : ledger.Nodes()) {
    for (const Pod* pod : ledger.PodsOn(node->name)) {
      lowest = std::min(lowest, pod->priority);
      if (AsksForGpu(*pod)) pods.push_back(pod);
    }
  }
  std::erase_if(pods, [&](const Pod* pod) { return !pod->may_preempt || pod->priority <= lowest; });
  return pods.empty() ? nullptr : std::ranges::min(pods, {}, [](const Pod* pod) { return FullName(*pod); });
}

}  // namespace

Check CheckPreemption(const DoctorContext& context) {
  Check check{.summary = "kube-scheduler asks the extender before it evicts for a GPU pod"};
  bool is_seen = false;
  for (const Workload* scheduler : context.Own("scheduler")) {
    const auto configuration = ConfigurationOf(context.reader, *scheduler);
    if (!configuration) continue;
    is_seen = true;
    const Json& entry = ExtenderEntryIn(*configuration);
    if (!entry.is_null() && TextAt(entry, "preemptVerb") != "preempt") {
      check.Warn("configmap " + NameOf(scheduler->object),
                 fmt::format("its entry for the extender has no preemptVerb, so {}", kRiskWithoutVerb),
                 scheduler->Upgrade());
    }
  }
  if (is_seen) return check;
  check.summary = "no GPU pod outranks another pod; before one does, the extender's entry needs preemptVerb";
  if (const Pod* preemptor = FindPreemptor(context.cluster.ledger)) {
    check.Warn(
        "kube-scheduler",
        fmt::format("pod {} outranks other pods, and the extender's entry cannot be seen from here; if "
                    "it has no preemptVerb, as gpushare's has none, {}",
                    FullName(*preemptor), kRiskWithoutVerb),
        "unless it is there, add the line preemptVerb: preempt to the entry, and restart kube-scheduler");
  }
  return check;
}

}  // namespace gpuslice::diagnose
