#include <fmt/format.h>

#include "api/pod.h"
#include "base/text.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/explain/admission_failure.h"
#include "diagnose/explain/waiting.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

// kube-scheduler tries every node of a cluster up to this size.
constexpr std::size_t kNodesNeverSampled = 100;

void CheckOwnScheduler(const DoctorContext& context, const Workload& scheduler, Check& check) {
  if (scheduler.ReadyPods() == 0) check.findings.push_back(WhyDown(context, scheduler));
  if (const auto configuration = ConfigurationOf(context.reader, scheduler);
      configuration && ExtenderEntryIn(*configuration).is_null()) {
    check.Fail("configmap " + NameOf(scheduler.object), "it has no entry for the extender",
               scheduler.Upgrade());
  }
  if (scheduler.kind != "daemonset") return;
  const kube::Collection old{.resource = "services",
                             .field_selector = kube::FieldIs("metadata.name", "gpushare-schd-extender"),
                             .ns = "kube-system"};
  for (const Json& service :
       context.reader.ListWhole(old, "gpushare's NodePort Service is not looked for").value_or({})) {
    check.Warn("service " + NameOf(service), "its NodePort can take kube-scheduler's calls from the extender",
               "kubectl delete service " + ArgumentsFor(service));
  }
}

// One finding for the pods that have one cause.
class PodsByCause {
 public:
  void Add(const std::string& pod, const report::Cause& cause) {
    auto& [fix, pods] = by_cause_[cause.advice.cause];
    fix = cause.advice.remedy;
    pods.insert(pod);
  }

  [[nodiscard]] bool Has(const report::Cause& cause) const { return by_cause_.contains(cause.advice.cause); }

  void Report(bool breaks_pods, Check& check) const {
    for (const auto& [cause, shared] : by_cause_) {
      check.Add(breaks_pods,
                (shared.second.size() == 1 ? "pod " : "pods ") +
                    FirstFew({shared.second.begin(), shared.second.end()}, 3),
                cause, shared.first);
    }
  }

 private:
  std::map<std::string, std::pair<std::string, std::set<std::string>>> by_cause_;
};

// "0/500 nodes are available: 60 REASON, 40 REASON." gives a reason for each node that was tried.
bool ShowsSampling(const std::string& message) {
  const std::string gist = report::Gist(message);
  const std::size_t reasons = gist.find(": ");
  const auto all = gist.starts_with("0/") ? ParseInteger(gist.substr(2, gist.find(' ') - 2)) : std::nullopt;
  if (!all || reasons == std::string::npos) return false;
  std::int64_t tried = 0;
  for (const std::string& part : Split(gist.substr(reasons + 2), ',')) {
    tried += std::clamp<std::int64_t>(ParseInteger(part.substr(0, part.find(' '))).value_or(0), 0, 1'000'000);
  }
  return std::cmp_greater_equal(tried, kNodesNeverSampled) && tried < *all;
}

}  // namespace

Check CheckScheduler(const DoctorContext& context) {
  Check check{.summary = "it is not the chart's, so only pods show its wiring; --canary sends one"};
  for (const Workload* scheduler : context.Own("scheduler")) {
    check.summary = fmt::format("{} has {}", scheduler->Title(),
                                Counted(static_cast<std::size_t>(scheduler->ReadyPods()), "ready pod"));
    CheckOwnScheduler(context, *scheduler, check);
  }
  PodsByCause unwired;
  PodsByCause astray;
  ForEachWaiting(context.cluster, [&](const PendingPod& pending, const Explanation& explanation) {
    const Reason reason = explanation.cause.reason;
    if (reason == Reason::kExtenderNotConfigured)
      unwired.Add(FullName(pending.pod), WhyNotCalled(context.cluster, pending.scheduler));
    if (reason == Reason::kSchedulerSkipsUs)
      astray.Add(FullName(pending.pod), WhyNotCalled(context.cluster, pending.scheduler));
    if (reason == Reason::kSchedulerAbsent) {
      astray.Add(FullName(pending.pod),
                 Because(reason, fmt::format("no scheduler named {} takes it", pending.scheduler),
                         explanation.cause.advice.remedy));
    }
  });
  unwired.Report(true, check);
  astray.Report(false, check);
  return check;
}

Check CheckCalls(const DoctorContext& context) {
  Check check{.summary = "no pod or event shows a call that failed"};
  PodsByCause waiting;
  for (const PendingPod& pending : context.cluster.waiting) {
    if (const auto failure = report::FailedCallIn(pending.pod.condition))
      waiting.Add(FullName(pending.pod), *failure);
  }
  waiting.Report(true, check);
  PodsByCause earlier;
  for (const Json& event : EventsWithReason(context, "FailedScheduling")) {
    auto failure = report::FailedCallIn(
        {.kind = SchedulingCondition::Kind::kError, .message = TextAt(event, "message")});
    if (!failure || waiting.Has(*failure)) continue;
    failure->advice = {.cause = "earlier, " + failure->advice.cause + ", but no pod waits on that now",
                       .remedy = "kubectl gpuslice doctor --canary"};
    earlier.Add(TextAt(event, "involvedObject", "namespace") + "/" + TextAt(event, "involvedObject", "name"),
                *failure);
  }
  earlier.Report(false, check);
  return check;
}

Check CheckSampling(const DoctorContext& context) {
  Check check{.summary = "kube-scheduler tries every node"};
  const std::string fix = "add the line percentageOfNodesToScore: 100 to its configuration, and restart it";
  std::set<std::string> sampling;
  for (const PendingPod& pending : context.cluster.waiting) {
    if (!ShowsSampling(pending.pod.condition.message) || !sampling.insert(pending.scheduler).second) continue;
    check.Warn(
        "scheduler " + pending.scheduler,
        fmt::format(
            "it tried only a sample of the nodes for pod {}, which can wait while another node has room",
            FullName(pending.pod)),
        fix);
  }
  const auto served = std::ranges::count_if(context.cluster.ledger.Nodes(),
                                            [](const Node* node) { return IsServing(*node); });
  const auto tries_all = [&](const Workload* scheduler) {
    const auto configuration = ConfigurationOf(context.reader, *scheduler);
    return configuration && TextAt(*configuration, "percentageOfNodesToScore") == "100";
  };
  if (sampling.empty() && std::cmp_greater(served, kNodesNeverSampled) &&
      std::ranges::none_of(context.Own("scheduler"), tries_all)) {
    check.Warn("kube-scheduler",
               fmt::format("by default it tries only a sample of these {} GPU nodes, and its configuration "
                           "cannot be seen from here",
                           served),
               "unless it is there, " + fix);
  }
  return check;
}

Check CheckAdmissions(const DoctorContext& context) {
  const ClusterState& cluster = context.cluster;
  Check check{.summary = "no GPU pod has bypassed the extender, or been turned away by a kubelet"};
  PodsByCause pods;
  const Result<bool> listed = context.reader.List(
      FailedPods(context), "failed pods are not checked", [&] { pods = {}; },
      [&](const Json& pod) {
        if (const auto cause = ReadGpuPod(pod) ? WhyNotAdmitted(cluster, pod) : std::nullopt)
          pods.Add(NameOf(pod), *cause);
      });
  if (!listed) context.reader.NoteGap("failed pods are not checked: " + listed.error().Text());
  check.was_skipped = !listed.value_or(false);
  constexpr int kMostLookedUp = 20;
  int looked_up = 0;
  for (const Json& event : EventsWithReason(context, "GPUPlacedByAgent")) {
    const Pod* pod = cluster.ledger.FindPod(TextAt(event, "involvedObject", "uid"));
    if (pod == nullptr || ++looked_up > kMostLookedUp) continue;
    const kube::Reply reply =
        context.reader.client().Do(kube::GetPod(kube::RefTo(*pod), std::chrono::seconds(10)));
    if (const Result<Json> object = ParseJson(reply.value_or("")))
      pods.Add(FullName(*pod), WhySkipped(cluster, *object));
  }
  pods.Report(false, check);
  return check;
}

}  // namespace gpuslice::diagnose
