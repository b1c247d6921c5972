#include "diagnose/doctor/doctor.h"

#include <fmt/format.h>

#include <array>

#include "api/autoscaling.h"
#include "base/text.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/explain/start_failure.h"
#include "diagnose/state/own_objects.h"
#include "diagnose/state/own_pods.h"

namespace gpuslice::diagnose {

std::string ToString(Severity severity) {
  constexpr std::array kNames = {"ok", "skipped", "warning", "error"};
  return kNames[std::to_underlying(severity)];
}

void Check::Add(bool breaks_pods, std::string object, std::string problem, std::string fix) {
  findings.push_back({.severity = breaks_pods ? Severity::kError : Severity::kWarning,
                      .object = std::move(object),
                      .problem = std::move(problem),
                      .fix = std::move(fix)});
}

Severity Check::Outcome() const {
  if (findings.empty()) return was_skipped ? Severity::kSkipped : Severity::kOk;
  return std::ranges::max_element(findings, {}, &Finding::severity)->severity;
}

std::vector<const Workload*> DoctorContext::Own(const std::string& component) const {
  std::vector<const Workload*> own;
  if (!workloads) return own;
  for (const Workload& workload : *workloads) {
    if (workload.component == component) own.push_back(&workload);
  }
  return own;
}

Finding WhyDown(const DoctorContext& context, const Workload& workload) {
  Finding finding{.severity = Severity::kError,
                  .object = workload.Title(),
                  .problem = "it has no ready pod",
                  .fix = fmt::format("kubectl describe {} {}", workload.kind, ArgumentsFor(workload.object))};
  const std::vector<const Json*> pods = OwnPods(context.cluster, workload.component);
  if (At(workload.object, "spec", "replicas") == 0) {
    finding.problem = "it is scaled to 0";
    finding.fix = fmt::format("kubectl scale deployment {} --replicas=1", ArgumentsFor(workload.object));
  } else if (At(workload.object, "status", "desiredNumberScheduled") == 0) {
    finding.problem = "no node has the labels that it selects, so it runs nowhere";
    finding.fix = "kubectl label node CONTROL_PLANE_NODE node-role.kubernetes.io/control-plane=";
    for (const auto& [name, node] : context.cluster.nodes) {
      const Flaw flaw = workload.FlawOfArchitecture(node.traits);
      if (flaw.empty() || !node.traits.labels.Find("node-role.kubernetes.io/control-plane")) continue;
      finding.problem = "it runs nowhere: " + flaw.advice().cause;
      finding.fix = flaw.advice().remedy;
    }
  } else if (!pods.empty()) {
    finding.problem += ": " + FirstOf({TroubleOf(*pods.front()), "its readiness probe fails"});
    finding.fix = HasLogs(*pods.front())
                      ? fmt::format("kubectl logs {} --all-containers", ArgumentsFor(*pods.front()))
                      : RemedyWithoutLogs(*pods.front(), "");
  } else if (const Flaw refusal = WhyPodsAreRefused(context, workload); !refusal.empty()) {
    finding.problem += ": " + refusal.advice().cause;
    finding.fix = refusal.advice().remedy;
  }
  return finding;
}

bool IsInService(const DoctorContext& context, const Node& node) {
  const NodeFacts& facts = context.cluster.nodes.at(node.name);
  return !node.cordoned && !facts.is_down &&
         std::ranges::none_of(facts.traits.taints, IsAutoscalersTaint, &NodeTraits::Taint::key);
}

std::vector<Json> EventsWithReason(const DoctorContext& context, const std::string& reason) {
  const kube::Collection events{.resource = "events", .field_selector = kube::FieldIs("reason", reason)};
  return context.reader.ListWhole(events, "events are not checked").value_or({});
}

kube::Collection FailedPods(const DoctorContext& context) {
  return {.resource = "pods",
          .field_selector = "status.phase=Failed",
          .ns = context.cluster.knows_all_pods ? "" : context.home};
}

std::vector<Check> RunChecks(const DoctorContext& context) {
  const bool nodes = context.cluster.knows_nodes;
  const bool pods = context.cluster.knows_all_pods;
  const bool chart = context.workloads.has_value();
  std::vector<Check> checks;
  // One that lacks some of what it reads still reports what it finds, but cannot pass.
  const auto run = [&](const char* name, Check (*run_check)(const DoctorContext&), bool sees_all) {
    Check& check = checks.emplace_back(run_check(context));
    check.name = name;
    if (!sees_all) {
      check = {.name = name,
               .summary = Skipped().summary,
               .was_skipped = true,
               .findings = std::move(check.findings)};
    }
    if (!check.findings.empty()) check.summary = Counted(check.findings.size(), "finding");
    std::ranges::stable_sort(check.findings, std::greater(), &Finding::severity);
  };
  run("agents", CheckAgents, nodes);
  run("driver", CheckDrivers, nodes);
  run("runtime-class", CheckRuntimeClass, chart);
  run("gpu-operator", CheckGpuOperator, nodes && chart);
  run("container-starts", CheckContainerStarts, pods);
  run("capacity", CheckCapacity, nodes);
  run("units", CheckUnits, nodes);
  run("other-plugins", CheckOtherPlugins, nodes && pods);
  run("autoscaler", CheckAutoscaler, nodes);
  run("scheduler", CheckScheduler, chart && pods);
  run("extender-calls", CheckCalls, pods);
  run("sampling", CheckSampling, nodes);
  run("preemption", CheckPreemption, nodes && pods);
  run("quotas", CheckQuotas, nodes && pods);
  run("claims", CheckClaims, nodes && pods);
  run("hami", CheckHami, nodes && pods);
  run("webhook", CheckWebhook, true);
  run("roles", CheckRoles, true);
  run("versions", CheckVersions, nodes && pods);
  run("cards", CheckCards, nodes && pods);
  run("visible-devices", CheckVisibleDevices, nodes && pods);
  run("admissions", CheckAdmissions, pods);
  return checks;
}

bool IsConclusive(const std::vector<Check>& checks) {
  return 2 * std::ranges::count(checks, true, &Check::was_skipped) <= std::ssize(checks);
}

bool IsHealthy(const std::vector<Check>& checks) {
  return IsConclusive(checks) && !std::ranges::contains(checks, Severity::kError, &Check::Outcome);
}

JsonObject ToJson(const std::vector<Check>& checks) {
  JsonArray entries;
  for (const Check& check : checks) {
    JsonArray findings;
    for (const Finding& finding : check.findings) {
      findings.push_back({{"severity", ToString(finding.severity)},
                          {"object", finding.object},
                          {"problem", finding.problem},
                          {"fix", finding.fix}});
    }
    entries.push_back({{"name", check.name},
                       {"outcome", ToString(check.Outcome())},
                       {"summary", check.summary},
                       {"findings", std::move(findings)}});
    if (!check.details.empty())
      entries.back().as_object()["details"] = JsonArray(check.details.begin(), check.details.end());
  }
  return {
      {"healthy", IsHealthy(checks)}, {"conclusive", IsConclusive(checks)}, {"checks", std::move(entries)}};
}

}  // namespace gpuslice::diagnose
