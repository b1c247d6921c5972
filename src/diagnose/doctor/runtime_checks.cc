#include <fmt/format.h>

#include "api/pod.h"
#include "base/text.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

constexpr const char* kTurnNriOff = "cdi.nriPluginEnabled=false";

std::string SetInOperator(const std::string& value) {
  return "helm upgrade RELEASE nvidia/gpu-operator -n NAMESPACE --version VERSION --reuse-values --set " +
         value;
}

const GpuOperator* OperatorOf(const DoctorContext& context) {
  return context.gpu_operator && *context.gpu_operator ? &**context.gpu_operator : nullptr;
}

// The operator makes and deletes these. With no class, pods need NVIDIA's runtime to be the default.
bool IsOperatorsRuntime(const std::string& runtime_class) {
  return runtime_class.empty() || runtime_class == "nvidia" || runtime_class == "nvidia-cdi" ||
         runtime_class == "nvidia-legacy";
}

// An agent detects the mode only with the chart's mounts under /host, which it lacks with driverRoot.
bool CanUseCdiMode(const Json& agent) {
  const std::string mode = FirstOf({FlagIn(agent, "--nvidia-runtime-mode"), "detect"});
  return mode == "cdi" || (mode == "detect" &&
                           (FlagIn(agent, "--host-root") == "/host" || !FlagIn(agent, "--simulate").empty()));
}

void CheckOperatorsRuntime(const DoctorContext& context, const GpuOperator& gpu_operator, Check& check) {
  const std::vector<const Workload*> agents = context.Own("agent");
  const Json spec = agents.empty() ? Json() : agents.front()->PodSpec();
  const std::string strategy = FlagIn(spec, "--device-list-strategy");
  const std::string runtime_class = TextAt(spec, "runtimeClassName");
  if (strategy == "device-nodes" || strategy.starts_with("cdi-") || !IsOperatorsRuntime(runtime_class))
    return;
  if (gpu_operator.uses_nri) {
    check.Fail(
        "clusterpolicy " + gpu_operator.policy,
        "in NRI mode the GPU Operator installs no NVIDIA runtime, so gpuslice cannot give a container its "
        "card",
        SetInOperator(kTurnNriOff));
  } else if (gpu_operator.uses_cdi_mode && runtime_class != "nvidia-legacy" && !agents.empty() &&
             !CanUseCdiMode(spec)) {
    check.Fail(
        agents.front()->Title(),
        "the GPU Operator runs NVIDIA's runtime in cdi mode, and the agent is not set up for that, so GPU "
        "containers cannot start",
        agents.front()->Upgrade("--set agent.nvidiaRuntimeMode=cdi"));
  }
}

void CheckOperatorsUpgrades(const DoctorContext& context, const GpuOperator& gpu_operator, Check& check) {
  std::vector<std::string> unvalidated;
  bool has_upgraded_node = false;
  for (const Node* node : context.cluster.ledger.Nodes()) {
    if (!node->has_agent) continue;
    const NodeFacts& facts = context.cluster.nodes.at(node->name);
    const auto runs = [&](const std::string& operand) {
      return facts.traits.labels.Find("nvidia.com/gpu.deploy." + operand) == "true";
    };
    const bool offers_nvidias = std::ranges::any_of(facts.allocatable, [](const auto& entry) {
      return entry.second > 0 &&
             (entry.first.starts_with("nvidia.com/gpu") || entry.first.starts_with("nvidia.com/mig-"));
    });
    if (runs("operator-validator") && !offers_nvidias) unvalidated.push_back(node->name);
    has_upgraded_node = has_upgraded_node || runs("driver");
  }
  const std::string title = "clusterpolicy " + gpu_operator.policy;
  if (gpu_operator.validates_plugin && !unvalidated.empty()) {
    check.Warn(
        title,
        fmt::format("its validator waits for nvidia.com/gpu on {}, so it never passes there, and driver "
                    "upgrades fail there",
                    FirstFew(unvalidated, 3)),
        SetInOperator("devicePlugin.enabled=false") +
            " if gpuslice serves every GPU node; otherwise add hami to gpuslice's spellings");
  }
  if (gpu_operator.upgrades_driver && has_upgraded_node && gpu_operator.awaited_pods.empty()) {
    check.Warn(
        title,
        "a driver upgrade evicts only pods that ask for nvidia.com/gpu, so other GPU pods keep the old "
        "driver in use and the upgrade fails",
        SetInOperator(
            fmt::format("driver.upgradePolicy.waitForCompletion.podSelector={}=true", kGpuPodLabel)));
  }
}

}  // namespace

Check CheckRuntimeClass(const DoctorContext& context) {
  const auto classes = context.reader.ListWhole({.resource = "runtimeclasses", .group = "node.k8s.io/v1"},
                                                "the RuntimeClass is not checked");
  if (!classes) return Skipped();
  const auto exists = [&](const std::string& name) {
    return std::ranges::contains(*classes, name,
                                 [](const Json& each) { return TextAt(each, "metadata", "name"); });
  };
  Check check{.summary = "none is set, so NVIDIA's runtime must be the nodes' default, or pods must name it"};
  for (const Workload* agent : context.Own("agent")) {
    const std::string name = TextAt(agent->PodSpec(), "runtimeClassName");
    if (name.empty()) continue;
    check.summary = "the agent and GPU pods get " + name;
    if (exists(name)) continue;
    const GpuOperator* gpu_operator = OperatorOf(context);
    const bool is_deleted = gpu_operator != nullptr && gpu_operator->uses_nri && IsOperatorsRuntime(name);
    const JsonObject manifest = {{"apiVersion", "node.k8s.io/v1"},
                                 {"kind", "RuntimeClass"},
                                 {"metadata", JsonObject{{"name", name}}},
                                 {"handler", name}};
    check.Fail("runtimeclass " + name, "it does not exist, so no agent and no GPU pod can be created",
               is_deleted ? SetInOperator(kTurnNriOff)
                          : fmt::format("echo {} | kubectl create -f -", ShellWord(ToText(manifest))));
  }
  return check;
}

Check CheckGpuOperator(const DoctorContext& context) {
  if (!context.gpu_operator) return Skipped();
  const GpuOperator* gpu_operator = OperatorOf(context);
  if (gpu_operator == nullptr) return {.summary = "NVIDIA's GPU Operator is not installed"};
  Check check{.summary = "its settings suit gpuslice"};
  CheckOperatorsRuntime(context, *gpu_operator, check);
  CheckOperatorsUpgrades(context, *gpu_operator, check);
  return check;
}

}  // namespace gpuslice::diagnose
