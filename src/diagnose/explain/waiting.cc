#include "diagnose/explain/waiting.h"

#include <fmt/format.h>

#include "api/compat/gpushare.h"
#include "api/resources.h"
#include "base/text.h"
#include "diagnose/state/own_objects.h"
#include "diagnose/state/own_pods.h"
#include "report/pending/held_back.h"
#include "report/pending/verdicts.h"

namespace gpuslice::diagnose {
namespace {

bool OwnSchedulerIsDown(const ClusterState& cluster, const std::string& scheduler) {
  if (scheduler != OwnSchedulerName(cluster)) return false;
  const std::vector<const Json*> pods = OwnPods(cluster, "scheduler");
  return pods.empty() || !IsReady(*pods.front());
}

report::Cause WhyNotTried(const ClusterState& cluster, const PendingPod& pending) {
  const std::string own = OwnSchedulerName(cluster);
  if (OwnSchedulerIsDown(cluster, pending.scheduler)) {
    return Because(Reason::kSchedulerAbsent, fmt::format("its scheduler, {}, has no ready pod", own),
                   "run kubectl gpuslice doctor, which says why");
  }
  report::Cause cause = report::WhyNotTried(pending.age, pending.scheduler);
  if (cause.reason == Reason::kSchedulerAbsent && pending.scheduler != own &&
      pending.scheduler != kDefaultScheduler) {
    cause.advice.remedy = "start that scheduler, or create the pod again " +
                          (own.empty() ? "without its schedulerName" : "with schedulerName: " + own);
  }
  return cause;
}

// Our entry has kube-scheduler leave amounts to us. gpushare's does not, so its one amount proves nothing.
bool CountsAmountsItself(const PendingPod& pending) {
  return std::ranges::any_of(pending.extended, [&](const auto& entry) {
    return IsAmount(entry.first) && entry.first != gpushare::kMemory &&
           pending.pod.condition.message.contains("Insufficient " + entry.first);
  });
}

// It adds what only the plugin can see: the pod's scheduler, and the install.
report::Cause WhyNotTaken(const ClusterState& cluster, const PendingPod& pending,
                          const std::vector<std::string>& fitting) {
  report::Cause cause = report::WhyFittingNodesWerePassed(pending.pod, fitting.size(), fitting.front());
  if (cause.reason != Reason::kFitsNow) return cause;
  if (CountsAmountsItself(pending)) {
    cause = WhyNotCalled(cluster, pending.scheduler);
    cause.advice.cause = fmt::format("{}, but {} ({})", report::WhoHasRoom(fitting.size(), fitting.front()),
                                     cause.advice.cause, report::Gist(pending.pod.condition.message));
    return cause;
  }
  return OwnSchedulerIsDown(cluster, pending.scheduler) ? WhyNotTried(cluster, pending) : cause;
}

// With some pods unseen, a node that seems to fit may not, and a figure of what is free is too high.
bool DependsOnUnseenPods(const ClusterState& cluster, const report::Cause& cause) {
  return !cluster.knows_all_pods && report::IsLackOfRoom(cause.reason);
}

std::optional<report::Cause> WhyHeldBack(const ClusterState& cluster, const PendingPod& pending,
                                         const NodeVerdicts& verdicts) {
  std::vector<std::size_t> fitting;
  fitting.reserve(verdicts.fitting.size());
  for (const std::string& name : verdicts.fitting)
    fitting.push_back(cluster.ledger.FindNodeInfo(name)->number);
  const PendingPod* last = nullptr;
  std::vector<std::size_t> allowed;
  return report::WhyHeldBack(cluster.ledger, pending.pod, fitting, [&](const Pod& member) {
    const auto found = std::ranges::find(cluster.waiting, member.uid,
                                         [](const PendingPod& it) -> const auto& { return it.pod.uid; });
    const PendingPod& its = found != cluster.waiting.end() ? *found : pending;
    if (last != nullptr && last->rules == its.rules) return allowed;
    last = &its;
    allowed.clear();
    for (const auto& [name, facts] : cluster.nodes) {
      if (MayRunOn(its.rules, facts.traits)) allowed.push_back(cluster.ledger.FindNodeInfo(name)->number);
    }
    return allowed;
  });
}

report::Cause WhyWaiting(const ClusterState& cluster, const PendingPod& pending,
                         const NodeVerdicts& verdicts) {
  if (pending.pod.awaits_claim && cluster.ledger.FollowsClaims()) {
    return Because(
        Reason::kOtherRule, "one of its resourceClaims does not exist",
        "create the ResourceClaim or its template; kubectl describe pod says which, or why it was not made");
  }
  if (const auto cause = report::WhyNotScheduled(pending.pod))
    return cause->reason == Reason::kNotTried ? WhyNotTried(cluster, pending) : *cause;
  // Where no node would ever take this member, that says more than its group's count.
  const bool may_fit = !verdicts.fitting.empty() || report::IsLackOfRoom(verdicts.overall.reason) ||
                       verdicts.overall.reason == Reason::kOverQuota;
  if (verdicts.held_back && !DependsOnUnseenPods(cluster, *verdicts.held_back) &&
      (may_fit || !cluster.knows_nodes))
    return *verdicts.held_back;
  if (!cluster.knows_nodes || (!cluster.knows_all_pods && !verdicts.fitting.empty()) ||
      DependsOnUnseenPods(cluster, verdicts.overall)) {
    report::Cause cause = report::CauseOf(pending.pod.condition);
    cause.reason = Reason::kUnschedulable;
    return cause;
  }
  return verdicts.fitting.empty() ? verdicts.overall : WhyNotTaken(cluster, pending, verdicts.fitting);
}

// Whether every node gives both the same answer. That takes in their workload, whose old pods may be in the
// way.
bool AreAlike(const PendingPod& one, const PendingPod& other) {
  const auto gang_of = [](const Pod& pod) { return pod.member ? pod.member->gang : ""; };
  return one.pod.ns == other.pod.ns && one.pod.priority_class == other.pod.priority_class &&
         gang_of(one.pod) == gang_of(other.pod) && !one.pod.kept && !other.pod.kept &&
         one.pod.request == other.pod.request && one.rules == other.rules && one.extended == other.extended &&
         one.pod.owner == other.pod.owner &&
         (one.pod.owner == Controller::kNone || GenerateNameOf(one.pod) == GenerateNameOf(other.pod));
}

}  // namespace

report::Cause WhyNotCalled(const ClusterState& cluster, const std::string& scheduler) {
  const std::string own = OwnSchedulerName(cluster);
  const std::string cause =
      fmt::format("its scheduler, {}, does not call gpuslice-scheduler for it", scheduler);
  if (scheduler == "volcano") {
    return Because(Reason::kSchedulerSkipsUs, "its scheduler, volcano, chose no card for it",
                   "turn on Volcano's deviceshare plugin for the pod's spelling, or add volcano to the "
                   "chart's webhook.routeFrom");
  }
  if (!own.empty() && scheduler != own) {
    return Because(
        Reason::kSchedulerSkipsUs, cause,
        fmt::format(
            "create the pod again with schedulerName: {}, or have the webhook route it by the chart's "
            "webhook.routeFrom and webhook.excludeNamespaces",
            own));
  }
  return Because(
      scheduler == kDefaultScheduler || scheduler == own ? Reason::kExtenderNotConfigured
                                                         : Reason::kSchedulerSkipsUs,
      cause,
      "append config/kube-scheduler-extender.yaml to that scheduler's configuration and restart it, or "
      "install the chart, "
      "which brings its own scheduler");
}

NodeVerdicts JudgeWaiting(const ClusterState& cluster, const PendingPod& pending) {
  NodeVerdicts verdicts = FilterNodes(cluster, pending);
  verdicts.held_back = WhyHeldBack(cluster, pending, verdicts);
  return verdicts;
}

Explanation ExplainWaiting(const ClusterState& cluster, const PendingPod& pending,
                           const NodeVerdicts& verdicts) {
  const Pod& pod = pending.pod;
  Explanation explanation{.ns = pod.ns,
                          .name = pod.name,
                          .state = "Pending",
                          .cause = WhyWaiting(cluster, pending, verdicts),
                          .notes = pod.request.warnings};
  if (!pod.scale_up.view().empty()) explanation.notes.emplace_back(pod.scale_up.view());
  if (!pod.request.flaw.empty()) return explanation;
  if (std::string kept = report::RoomKeptFor(pod); !kept.empty())
    explanation.notes.push_back(std::move(kept));
  if (!verdicts.fitting.empty() && cluster.knows_all_pods) {
    explanation.groups.push_back(
        {.cause = Because(Reason::kFits, "has room for it"), .nodes = verdicts.fitting});
  }
  explanation.groups.append_range(verdicts.refusing);
  std::erase_if(explanation.groups,
                [&](const NodeGroup& group) { return DependsOnUnseenPods(cluster, group.cause); });
  if (pod.condition.message.contains("Insufficient GPU Memory in one device") ||
      pod.condition.message.contains("is not for GPU share")) {
    explanation.notes.emplace_back(
        "gpushare's own extender answers kube-scheduler; stop it, and run gpuslice-scheduler at its address");
  }
  return explanation;
}

void ForEachWaiting(const ClusterState& cluster,
                    const std::function<void(const PendingPod&, Explanation)>& use) {
  std::vector<const PendingPod*> order;
  order.reserve(cluster.waiting.size());
  for (const PendingPod& pending : cluster.waiting) order.push_back(&pending);
  std::ranges::sort(order, {}, [](const PendingPod* it) { return std::tie(it->pod.ns, it->pod.name); });
  // Replicas are named alike, so they follow each other.
  const PendingPod* swept = nullptr;
  NodeVerdicts verdicts;
  for (const PendingPod* pending : order) {
    if (swept == nullptr || !AreAlike(*swept, *pending)) {
      verdicts = JudgeWaiting(cluster, *pending);
      swept = pending;
    }
    use(*pending, ExplainWaiting(cluster, *pending, verdicts));
  }
}

}  // namespace gpuslice::diagnose
