#include "diagnose/doctor/canary.h"

#include <fmt/format.h>

#include "api/autoscaling.h"
#include "api/compat/gpushare.h"
#include "api/native.h"
#include "api/pod.h"
#include "api/records.h"
#include "base/text.h"
#include "base/threads.h"
#include "base/url.h"
#include "diagnose/doctor/canary_findings.h"
#include "diagnose/explain/admission_failure.h"
#include "diagnose/state/own_objects.h"
#include "diagnose/state/own_pods.h"

namespace gpuslice::diagnose {
namespace {

using namespace std::chrono_literals;

// gpushare's entry sends the extender only its own resource, and gpushare's nodes offer no other.
JsonObject LeastRequest(const ClusterState& cluster) {
  JsonObject least = {{native::kGpus, "1"}, {native::kMemory, "1Mi"}};
  if (!OwnSchedulerName(cluster).empty()) return least;
  for (const Node* node : cluster.ledger.Nodes()) {
    if (!node->offered.contains(gpushare::kMemory)) continue;
    if (!node->status_only.contains(gpushare::kMemory)) return {{gpushare::kMemory, "1"}};
    least = {{native::kGpus, "1"}, {gpushare::kMemory, "1"}};
  }
  return least;
}

// The GPU nodes' own taints, but not those by which Kubernetes or an autoscaler marks one as out of service.
JsonArray TolerationsFor(const ClusterState& cluster) {
  std::set<std::string> keys;
  for (const Node* node : cluster.ledger.Nodes()) {
    for (const NodeTraits::Taint& taint : cluster.nodes.at(node->name).traits.taints) {
      if (IsServing(*node) && !taint.key.starts_with("node.kubernetes.io/") && !IsAutoscalersTaint(taint.key))
        keys.insert(taint.key);
    }
  }
  JsonArray tolerations;
  for (const std::string& key : keys) tolerations.push_back({{"key", key}, {"operator", "Exists"}});
  return tolerations;
}

// With no webhook to route it, a pod must name the chart's scheduler itself.
std::string SchedulerFor(const DoctorContext& context) {
  for (const Workload* scheduler : context.Own("scheduler")) {
    if (!context.Own("webhook").empty()) break;
    const Json configuration = ConfigurationOf(context.reader, *scheduler).value_or(nullptr);
    const std::span<const Json> profiles = ItemsOf(At(configuration, "profiles"));
    if (!profiles.empty()) return TextAt(profiles.front(), "schedulerName");
  }
  return kDefaultScheduler;
}

// With or without a registry, a tag and a digest.
bool IsOwnImage(const std::string& image) {
  const std::string name = image.substr(image.rfind('/') + 1);
  return name.substr(0, name.find_first_of(":@")) == "gpuslice";
}

// OpenShift admits an ordinary user's pod only with a user ID from its namespace's range.
std::int64_t UserFor(const DoctorContext& context) {
  const kube::Reply reply =
      context.reader.client().Do({.path = "/api/v1/namespaces/" + UrlEncode(context.home)});
  const Json its_namespace = ParseJson(reply.value_or("")).value_or(nullptr);
  // FIRST/COUNT or FIRST-LAST.
  const std::string_view range = AnnotationOf(its_namespace, "openshift.io/sa.scc.uid-range").value_or("");
  return ParseInteger(range.substr(0, range.find_first_of("/-"))).value_or(65532);
}

Json AffinityFor(const std::vector<std::string>& architectures) {
  const JsonObject rule = {{"key", kArchitectureLabel},
                           {"operator", "In"},
                           {"values", JsonArray(architectures.begin(), architectures.end())}};
  Json affinity;
  affinity.set_at_pointer(
      "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchExpressions/0",
      rule);
  return affinity;
}

// `agent` is the pod spec of the chart's agents, or null.
JsonObject CanaryContainer(const DoctorContext& context, const Json& agent, const std::string& chosen_image) {
  // The agent's image is on every GPU node already.
  const std::span<const Json> own = ItemsOf(At(agent, "containers"));
  const std::string agents_image = own.empty() ? "" : TextAt(own.front(), "image");
  const std::string image = FirstOf({chosen_image, agents_image, "busybox:stable"});
  const bool has_agent = image == agents_image || IsOwnImage(image);
  JsonArray command = {"true"};
  if (has_agent) {
    command = {"gpuslice-agent", "--canary-report=/dev/termination-log"};
    for (const char* flag : {"--simulate", "--simulate-uuid-prefix"}) {
      if (const std::string value = FlagIn(agent, flag); !value.empty())
        command.emplace_back(fmt::format("{}={}", flag, value));
    }
  }
  JsonObject limits = LeastRequest(context.cluster);
  limits["cpu"] = "100m";  // A namespace with a quota refuses a pod that lacks these.
  limits["memory"] = has_agent ? "512Mi" : "64Mi";  // CUDA's library needs room to start.
  const JsonObject security = {{"runAsNonRoot", true},
                               {"runAsUser", UserFor(context)},
                               {"allowPrivilegeEscalation", false},
                               {"capabilities", JsonObject{{"drop", JsonArray{"ALL"}}}},
                               {"seccompProfile", JsonObject{{"type", "RuntimeDefault"}}}};
  return {{"name", "canary"},
          {"image", image},
          {"imagePullPolicy", "IfNotPresent"},
          {"command", command},
          {"resources", JsonObject{{"limits", limits}, {"requests", JsonObject{{"memory", "64Mi"}}}}},
          {"securityContext", security}};
}

bool HasRun(const Json& pod) {
  // An agent from before --canary-report exits with 2 for that flag.
  return TextAt(pod, "status", "phase") == "Succeeded" || At(TerminationOf(pod), "exitCode") == 2;
}

bool IsSettled(const ClusterState& cluster, const Json& object) {
  const PendingPod canary = ReadPendingPod(object);
  const SchedulingCondition::Kind condition = canary.pod.condition.kind;
  // A scheduler that has not heard of a new node yet will try again.
  if (condition == SchedulingCondition::Kind::kNoNode) return FilterNodes(cluster, canary).fitting.empty();
  const std::string trouble = StuckReasonOf(object);
  return canary.pod.phase == Phase::kFinished || condition == SchedulingCondition::Kind::kError ||
         trouble.contains("BackOff") || trouble.contains("Err");
}

void JudgeCanary(const DoctorContext& context, const Json& pod, Check& check) {
  const Explanation explanation = ExplainPod(context.cluster, context.reader, pod, /*plans_moves=*/false);
  const report::Cause& cause = explanation.cause;
  const std::string title = "pod " + NameOf(pod);
  if (!HasRun(pod)) {
    // Full cards, or an image that cannot be had, say nothing against the install.
    const bool is_own_trouble = report::IsLackOfRoom(cause.reason) || cause.reason == Reason::kOverQuota;
    if (cause.reason == Reason::kOnlyMig) {
      check.Warn(title, "the canary needs a card that pods can share, but all are set up for MIG on demand",
                 "try a pod that is annotated gpuslice.io/isolation: mig in its place");
      return;
    }
    const bool lacks_image = StuckReasonOf(pod).contains("Image");
    check.Add(!is_own_trouble && !lacks_image, title, cause.advice.cause,
              lacks_image ? "kubectl gpuslice doctor --canary --canary-image IMAGE_THAT_HAS_TRUE"
                          : cause.advice.remedy);
  } else if (WasWrittenDirectly(pod, {"metadata", "annotations", kPlacementAnnotation})) {
    const Advice skipped = WhySkipped(context.cluster, pod).advice;
    check.Fail(title, "it ran, but " + skipped.cause, skipped.remedy);
  } else if (explanation.holdings.empty()) {
    check.Fail(title, "it ran with no card", "kubectl gpuslice status " + ShellWord(explanation.node));
  } else {
    check.summary = fmt::format("a pod was placed on card {} of {}, ran and was removed",
                                report::NumberOf(explanation.holdings.front().card), explanation.node);
    JudgeCanaryReport(context, pod, explanation.holdings.front(), check);
  }
}

}  // namespace

Json CanaryPod(const DoctorContext& context, const CanaryOptions& options) {
  const std::vector<const Workload*> agents = context.Own("agent");
  const Json agent = agents.empty() ? Json() : agents.front()->PodSpec();
  JsonObject spec = {{"restartPolicy", "Never"},
                     {"automountServiceAccountToken", false},
                     {"terminationGracePeriodSeconds", 0},
                     {"schedulerName", SchedulerFor(context)},
                     {"tolerations", TolerationsFor(context.cluster)}};
  spec["containers"].emplace_array().emplace_back(CanaryContainer(context, agent, options.image));
  // A node that another plugin serves may be unable to run the agent's image.
  if (options.image.empty() && !agents.empty() && !agents.front()->Architectures().empty())
    spec["affinity"] = AffinityFor(agents.front()->Architectures());
  // Where there is a webhook, the canary also shows whether it sets the class.
  const std::string runtime_class = FirstOf(
      {options.runtime_class, context.Own("webhook").empty() ? TextAt(agent, "runtimeClassName") : ""});
  if (!runtime_class.empty()) spec["runtimeClassName"] = runtime_class;
  return {{"apiVersion", "v1"},
          {"kind", "Pod"},
          {"metadata", JsonObject{{"generateName", "gpuslice-canary-"}}},
          {"spec", spec}};
}

Check SendCanary(const DoctorContext& context, const CanaryOptions& options, Duration patience) {
  Check check{.name = "canary", .summary = "a pod was sent through"};
  kube::Client& client = context.reader.client();
  const kube::Reply created = client.Do(kube::CreatePod(context.home, CanaryPod(context, options), false));
  if (!created) {
    const int status = created.error().status;
    check.Add(status != 403 && status != 404, "namespace " + context.home,
              "the canary cannot be created: " + kube::Describe(created.error()),
              "mend that, or give another namespace with kubectl gpuslice doctor --canary -n NAMESPACE");
    return check;
  }
  Result<Json> pod = ParseJson(*created);
  const kube::Ref ref = kube::RefTo(ReadPod(pod.value_or(nullptr)));
  bool is_interrupted = false;
  for (const Time deadline = Clock::now() + patience;
       pod && !IsSettled(context.cluster, *pod) && Clock::now() < deadline && !is_interrupted;) {
    is_interrupted = WaitForShutdown(200ms);
    pod = kube::DocumentIn(client.Do(kube::GetPod(ref, 10s)));
  }
  const std::string title = fmt::format("pod {}/{}", ref.ns, ref.name);
  if (is_interrupted) {
    check = {.name = "canary", .summary = "it was interrupted", .was_skipped = true};
  } else if (pod) {
    JudgeCanary(context, *pod, check);
  } else {
    check.Warn(title, "it could not be followed: " + pod.error().Text(), "kubectl gpuslice doctor --canary");
  }
  if (const kube::Reply removed = client.Do(kube::DeletePod(ref));
      !removed && removed.error().status != 404) {
    check.Warn(title, "it could not be removed: " + kube::Describe(removed.error()),
               fmt::format("kubectl delete pod {} -n {}", ref.name, ref.ns));
  }
  return check;
}

}  // namespace gpuslice::diagnose
