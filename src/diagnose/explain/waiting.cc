#include "diagnose/explain/waiting.h"

#include <array>
#include <format>

#include "api/compat/gpushare.h"
#include "api/resources.h"
#include "base/text.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

bool OwnSchedulerIsDown(const Survey& survey, const std::string& scheduler) {
  if (scheduler != OwnSchedulerName(survey)) return false;
  const std::vector<const Json*> pods = OwnPods(survey, "scheduler");
  return pods.empty() || !IsReady(*pods.front());
}

report::Cause WhyNotTried(const Survey& survey, const Applicant& applicant) {
  const std::string own = OwnSchedulerName(survey);
  if (OwnSchedulerIsDown(survey, applicant.scheduler)) {
    return Because("SchedulerAbsent", std::format("its scheduler, {}, has no ready pod", own),
                   "run kubectl gpuslice doctor, which says why");
  }
  if (applicant.age < kTimeToBeTried) return report::CauseOf(applicant.pod.holdup);
  return Because(
      "SchedulerAbsent",
      std::format("no scheduler named {} has tried the pod in the {} s since it was created",
                  applicant.scheduler, std::chrono::floor<std::chrono::seconds>(applicant.age).count()),
      applicant.scheduler == own || applicant.scheduler == "default-scheduler"
          ? "check that that kube-scheduler runs, leads and has no long queue"
          : "start that scheduler, or create the pod again " +
                (own.empty() ? "without its schedulerName" : "with schedulerName: " + own));
}

// Our entry has kube-scheduler leave amounts to us. gpushare's does not, so its one amount proves nothing.
bool CountsAmountsItself(const Applicant& applicant) {
  return std::ranges::any_of(applicant.extended, [&](const auto& entry) {
    return IsAmount(entry.first) && entry.first != gpushare::kMemory &&
           applicant.pod.holdup.message.contains("Insufficient " + entry.first);
  });
}

bool NamesRuleThatIsNotSwept(const std::string& message) {
  constexpr std::array kRules = {"pod affinity",  "anti-affinity", "topology spread", "free ports", "volume",
                                 "resourceclaim", "pod group",     "podgroup",        "gang"};
  const std::string gist = Lowercase(report::Gist(message));
  return std::ranges::any_of(kRules, [&](const char* rule) { return gist.contains(rule); });
}

report::Cause WhyNotTaken(const Survey& survey, const Applicant& applicant, const Sweep& sweep) {
  const Holdup& holdup = applicant.pod.holdup;
  const std::string room = std::format(
      "{} room for it now", sweep.fitting.size() == 1 ? sweep.fitting.front() + " has"
                                                      : Counted(sweep.fitting.size(), "node") + " have");
  const std::string said = report::Gist(holdup.message);
  if (NamesRuleThatIsNotSwept(holdup.message)) {
    return Because("OtherRule", std::format("{}, but its scheduler says: {}", room, said),
                   "mend that rule in the pod's spec; gpuslice has no part in this");
  }
  if (CountsAmountsItself(applicant)) {
    report::Cause cause = WhyNotCalled(survey, applicant.scheduler);
    cause.advice.cause = std::format("{}, but {} ({})", room, cause.advice.cause, said);
    return cause;
  }
  if (OwnSchedulerIsDown(survey, applicant.scheduler)) return WhyNotTried(survey, applicant);
  return Because(
      "FitsNow", std::format("{}, though at its last try its scheduler said: {}", room, said),
      "it should start at the next try, within five minutes; if it does not, run kubectl gpuslice doctor");
}

report::Cause WhyWaiting(const Survey& survey, const Applicant& applicant, const Sweep& sweep) {
  const Holdup& holdup = applicant.pod.holdup;
  if (!applicant.pod.request.flaw.empty()) return WhyNoNode(applicant, sweep);
  if (holdup.kind == Holdup::Kind::kNotTried) return WhyNotTried(survey, applicant);
  // With some pods unseen, a node that refuses still does, but one that seems to fit may not.
  if (holdup.kind != Holdup::Kind::kNoNode || !survey.knows_nodes ||
      (!survey.knows_all_pods && !sweep.fitting.empty())) {
    report::Cause cause = report::CauseOf(holdup);
    if (holdup.kind == Holdup::Kind::kNoNode) cause.reason = "Unschedulable";
    return cause;
  }
  return sweep.fitting.empty() ? WhyNoNode(applicant, sweep) : WhyNotTaken(survey, applicant, sweep);
}

}  // namespace

report::Cause WhyNoNode(const Applicant& applicant, const Sweep& sweep) {
  if (const std::string& flaw = applicant.pod.request.flaw; !flaw.empty())
    return report::CauseOf(RefusalOf(Refusal::Cause::kFlawedRequest, flaw));
  if (sweep.refusing.empty()) return report::AsOverallCause({}, {});
  return report::AsOverallCause(sweep.refusing.front().cause, sweep.refusing.front().nodes);
}

report::Cause WhyNotCalled(const Survey& survey, const std::string& scheduler) {
  const std::string own = OwnSchedulerName(survey);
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

Explanation ExplainWaiting(const Survey& survey, const Applicant& applicant, const Sweep& sweep) {
  const Pod& pod = applicant.pod;
  Explanation explanation{.space = pod.space,
                          .name = pod.name,
                          .state = "Pending",
                          .cause = WhyWaiting(survey, applicant, sweep),
                          .notes = pod.request.warnings};
  if (!pod.request.flaw.empty()) return explanation;
  if (!sweep.fitting.empty() && survey.knows_all_pods)
    explanation.groups.push_back({.cause = Because("Fits", "has room for it"), .nodes = sweep.fitting});
  explanation.groups.append_range(sweep.refusing);
  if (pod.holdup.message.contains("Insufficient GPU Memory in one device") ||
      pod.holdup.message.contains("is not for GPU share")) {
    explanation.notes.emplace_back(
        "gpushare's own extender answers kube-scheduler; stop it, and run gpuslice-scheduler at its address");
  }
  return explanation;
}

void ForEachWaiting(const Survey& survey, const std::function<void(const Applicant&, Explanation)>& use) {
  std::vector<const Applicant*> order;
  order.reserve(survey.waiting.size());
  for (const Applicant& applicant : survey.waiting) order.push_back(&applicant);
  std::ranges::sort(order, {}, [](const Applicant* it) { return std::tie(it->pod.space, it->pod.name); });
  // Replicas are named alike, so they follow each other.
  const Applicant* swept = nullptr;
  Sweep sweep;
  for (const Applicant* applicant : order) {
    if (swept == nullptr || swept->pod.space != applicant->pod.space ||
        swept->pod.request != applicant->pod.request || swept->rules != applicant->rules ||
        swept->extended != applicant->extended) {
      sweep = SweepNodes(survey, *applicant);
      swept = applicant;
    }
    use(*applicant, ExplainWaiting(survey, *applicant, sweep));
  }
}

}  // namespace gpuslice::diagnose
