#include "diagnose/explain/waiting.h"

#include <array>
#include <format>

#include "api/compat/gpushare.h"
#include "api/resources.h"
#include "base/text.h"
#include "diagnose/state/own_objects.h"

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
    return Because("SchedulerAbsent", std::format("its scheduler, {}, has no ready pod", own),
                   "run kubectl gpuslice doctor, which says why");
  }
  if (pending.age < kTimeToBeTried) return report::CauseOf(pending.pod.condition);
  return Because(
      "SchedulerAbsent",
      std::format("no scheduler named {} has tried the pod in the {} s since it was created",
                  pending.scheduler, std::chrono::floor<std::chrono::seconds>(pending.age).count()),
      pending.scheduler == own || pending.scheduler == "default-scheduler"
          ? "check that that kube-scheduler runs, leads and has no long queue"
          : "start that scheduler, or create the pod again " +
                (own.empty() ? "without its schedulerName" : "with schedulerName: " + own));
}

// Our entry has kube-scheduler leave amounts to us. gpushare's does not, so its one amount proves nothing.
bool CountsAmountsItself(const PendingPod& pending) {
  return std::ranges::any_of(pending.extended, [&](const auto& entry) {
    return IsAmount(entry.first) && entry.first != gpushare::kMemory &&
           pending.pod.condition.message.contains("Insufficient " + entry.first);
  });
}

bool NamesRuleThatIsNotSwept(const std::string& message) {
  constexpr std::array kRules = {"pod affinity",  "anti-affinity", "topology spread", "free ports", "volume",
                                 "resourceclaim", "pod group",     "podgroup",        "gang"};
  const std::string gist = Lowercase(report::Gist(message));
  return std::ranges::any_of(kRules, [&](const char* rule) { return gist.contains(rule); });
}

report::Cause WhyNotTaken(const ClusterState& cluster, const PendingPod& pending,
                          const NodeVerdicts& verdicts) {
  const SchedulingCondition& condition = pending.pod.condition;
  const std::string room =
      std::format("{} room for it now", verdicts.fitting.size() == 1
                                            ? verdicts.fitting.front() + " has"
                                            : Counted(verdicts.fitting.size(), "node") + " have");
  const std::string said = report::Gist(condition.message);
  if (NamesRuleThatIsNotSwept(condition.message)) {
    return Because("OtherRule", std::format("{}, but its scheduler says: {}", room, said),
                   "mend that rule in the pod's spec; gpuslice has no part in this");
  }
  if (CountsAmountsItself(pending)) {
    report::Cause cause = WhyNotCalled(cluster, pending.scheduler);
    cause.advice.cause = std::format("{}, but {} ({})", room, cause.advice.cause, said);
    return cause;
  }
  if (OwnSchedulerIsDown(cluster, pending.scheduler)) return WhyNotTried(cluster, pending);
  return Because(
      "FitsNow", std::format("{}, though at its last try its scheduler said: {}", room, said),
      "it should start at the next try, within five minutes; if it does not, run kubectl gpuslice doctor");
}

report::Cause WhyWaiting(const ClusterState& cluster, const PendingPod& pending,
                         const NodeVerdicts& verdicts) {
  const SchedulingCondition& condition = pending.pod.condition;
  if (!pending.pod.request.flaw.empty()) return WhyNoNode(pending, verdicts);
  if (condition.kind == SchedulingCondition::Kind::kNotTried) return WhyNotTried(cluster, pending);
  // With some pods unseen, a node that refuses still does, but one that seems to fit may not.
  if (condition.kind != SchedulingCondition::Kind::kNoNode || !cluster.knows_nodes ||
      (!cluster.knows_all_pods && !verdicts.fitting.empty())) {
    report::Cause cause = report::CauseOf(condition);
    if (condition.kind == SchedulingCondition::Kind::kNoNode) cause.reason = "Unschedulable";
    return cause;
  }
  return verdicts.fitting.empty() ? WhyNoNode(pending, verdicts) : WhyNotTaken(cluster, pending, verdicts);
}

}  // namespace

report::Cause WhyNoNode(const PendingPod& pending, const NodeVerdicts& verdicts) {
  if (const Flaw& flaw = pending.pod.request.flaw; !flaw.empty())
    return report::CauseOf(RefusalOf(Refusal::Cause::kFlawedRequest, flaw));
  if (verdicts.refusing.empty()) return report::AsOverallCause({}, {});
  return report::AsOverallCause(verdicts.refusing.front().cause, verdicts.refusing.front().nodes);
}

report::Cause WhyNotCalled(const ClusterState& cluster, const std::string& scheduler) {
  const std::string own = OwnSchedulerName(cluster);
  const std::string cause =
      std::format("its scheduler, {}, does not call gpuslice-scheduler for it", scheduler);
  if (scheduler == "volcano") {
    return Because("SchedulerSkipsUs", "its scheduler, volcano, chose no card for it",
                   "turn on Volcano's deviceshare plugin for the pod's spelling, or add volcano to the "
                   "chart's webhook.routeFrom");
  }
  if (!own.empty() && scheduler != own) {
    return Because(
        "SchedulerSkipsUs", cause,
        std::format(
            "create the pod again with schedulerName: {}, or have the webhook route it by the chart's "
            "webhook.routeFrom and webhook.excludeNamespaces",
            own));
  }
  return Because(
      scheduler == "default-scheduler" || scheduler == own ? "ExtenderNotConfigured" : "SchedulerSkipsUs",
      cause,
      "append config/kube-scheduler-extender.yaml to that scheduler's configuration and restart it, or "
      "install the chart, "
      "which brings its own scheduler");
}

Explanation ExplainWaiting(const ClusterState& cluster, const PendingPod& pending,
                           const NodeVerdicts& verdicts) {
  const Pod& pod = pending.pod;
  Explanation explanation{.ns = pod.ns,
                          .name = pod.name,
                          .state = "Pending",
                          .cause = WhyWaiting(cluster, pending, verdicts),
                          .notes = pod.request.warnings};
  if (!pod.request.flaw.empty()) return explanation;
  if (!verdicts.fitting.empty() && cluster.knows_all_pods)
    explanation.groups.push_back({.cause = Because("Fits", "has room for it"), .nodes = verdicts.fitting});
  explanation.groups.append_range(verdicts.refusing);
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
    if (swept == nullptr || swept->pod.ns != pending->pod.ns || swept->pod.request != pending->pod.request ||
        swept->rules != pending->rules || swept->extended != pending->extended) {
      verdicts = FilterNodes(cluster, *pending);
      swept = pending;
    }
    use(*pending, ExplainWaiting(cluster, *pending, verdicts));
  }
}

}  // namespace gpuslice::diagnose
