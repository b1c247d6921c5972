#include <fmt/format.h>

#include "api/compat/gpushare.h"
#include "api/compat/hami.h"
#include "api/compat/volcano.h"
#include "api/compat/volcano_vgpu.h"
#include "api/resources.h"
#include "base/text.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/state/own_objects.h"
#include "diagnose/state/own_pods.h"

namespace gpuslice::diagnose {
namespace {

const Workload* AgentSetFor(const DoctorContext& context, const NodeTraits& node) {
  const std::vector<const Workload*> sets = context.Own("agent");
  const auto found =
      std::ranges::find_if(sets, [&](const Workload* set) { return Selects(set->PodSpec(), node); });
  return found != sets.end() ? *found : nullptr;
}

std::string RestartAgent(const DoctorContext& context, const Node& node) {
  const Json* pod = AgentPodOn(context.cluster, node.name);
  return pod != nullptr ? "kubectl delete pod " + ArgumentsFor(*pod) : "on the node, restart gpuslice-agent";
}

std::string StartAgent(const DoctorContext& context, const Node& node) {
  const std::vector<const Workload*> sets = context.Own("agent");
  if (sets.empty()) {
    return fmt::format("on the node, run NODE_NAME={} gpuslice-agent, or install the chart",
                       ShellWord(node.name));
  }
  std::string command = "kubectl label --overwrite node " + ShellWord(node.name);
  for (const auto& [label, value] : ToTextMap(At(sets.front()->PodSpec(), "nodeSelector"))) {
    if (label != "kubernetes.io/os") command += " " + ShellWord(fmt::format("{}={}", label, value));
  }
  return command;
}

// Why the chart's agent keeps off a node that has the labels of its nodeSelector, if it has them.
Flaw FlawOfAffinity(const DoctorContext& context, const NodeTraits& node) {
  for (const Workload* set : context.Own("agent")) {
    if (!node.labels.Includes(ToTextMap(At(set->PodSpec(), "nodeSelector")))) continue;
    return set->FlawOfArchitecture(node).Or(Flaw("the chart's agent.affinity leaves the node out",
                                                 "change agent.affinity, or remove the node's label"));
  }
  return {};
}

// What WhyPodsAreRefused has said, so that it is asked once for all of a DaemonSet's nodes.
using RefusalsBySet = std::map<const Workload*, Flaw>;

Advice TroubleOfAgent(const DoctorContext& context, const Workload& set, const Node& node,
                      RefusalsBySet& refusals) {
  if (const Json* pod = AgentPodOn(context.cluster, node.name)) {
    return {.cause = FirstOf({TroubleOf(*pod), "its pod runs, but offers no card"}),
            .remedy = "kubectl describe pod " + ArgumentsFor(*pod)};
  }
  if (!refusals.contains(&set)) refusals[&set] = WhyPodsAreRefused(context, set);
  return refusals[&set]
      .Or(Flaw("its pod has not been made", "kubectl describe daemonset " + ArgumentsFor(set.object)))
      .advice();
}

void CheckIdleNode(const DoctorContext& context, const Node& node, RefusalsBySet& refusals, Check& check) {
  const NodeTraits& traits = context.cluster.nodes.at(node.name).traits;
  const bool breaks_pods = IsInService(context, node);
  const std::string label = traits.labels.Find("gpushare") == "true" ? "gpushare" : "gpuslice.io/enabled";
  if (const Workload* set = AgentSetFor(context, traits)) {
    const Advice trouble = TroubleOfAgent(context, *set, node, refusals);
    check.Add(breaks_pods, TitleOf(node),
              "it matches the chart's selector, but no agent serves it: " + trouble.cause, trouble.remedy);
  } else if (traits.labels.Find(label) == "true") {
    const Flaw flaw = FlawOfAffinity(context, traits);
    check.Add(breaks_pods, TitleOf(node),
              fmt::format("it is labelled {}=true, but no agent serves it{}", label,
                          flaw.empty() ? "" : ": " + flaw.advice().cause),
              flaw.empty() ? StartAgent(context, node) : flaw.advice().remedy);
  } else if (!node.cards.empty() && context.Own("agent").empty()) {
    check.Add(breaks_pods, TitleOf(node), "it has published cards, but no agent serves it now",
              StartAgent(context, node));
  } else if (node.has_agent) {
    check.Warn(TitleOf(node),
               "it keeps a record of cards, but is outside the chart's selector, so no agent serves it",
               fmt::format("kubectl annotate node {} gpuslice.io/cards-", ShellWord(node.name)));
  }
}

// The chart gives this flag whenever autoscaling is on.
bool Autoscales(const DoctorContext& context) {
  return std::ranges::any_of(context.Own("scheduler"), [](const Workload* scheduler) {
    return !FlagIn(scheduler->PodSpec(), "--node-pools").empty();
  });
}

// What the record implies. The number of sharers is not in it, so those resources are only known to be above
// 0.
Counts ExpectedOn(const Node& node) {
  Counts expected = StatusResourcesOf(node);
  for (const DeviceResource& resource : DeviceResourcesOf(node, 0))
    expected[resource.name] = resource.CountOn(node);
  return expected;
}

}  // namespace

Check CheckAgents(const DoctorContext& context) {
  Check check;
  std::size_t served = 0;
  std::size_t by_gpushare = 0;
  bool has_fault = false;
  RefusalsBySet refusals;
  for (const Node* node : context.cluster.ledger.Nodes()) {
    has_fault = has_fault || !node->fault.empty();
    if (IsServing(*node)) {
      ++(node->has_agent ? served : by_gpushare);
    } else if (node->fault.empty()) {
      CheckIdleNode(context, *node, refusals, check);
    }
  }
  if (context.cluster.knows_nodes && served + by_gpushare == 0 && !has_fault &&
      check.Outcome() != Severity::kError) {
    if (Autoscales(context)) {
      check.Warn("the cluster",
                 "no node has an agent, which is as it should be if every pool has scaled to zero",
                 "if a GPU node runs, " + StartAgent(context, {.name = "NODE"}));
    } else {
      check.Fail("the cluster", "no node has an agent, so no GPU is shared",
                 StartAgent(context, {.name = "NODE"}));
    }
  }
  check.summary =
      fmt::format("{} served{}", Counted(served, "node"),
                  by_gpushare > 0 ? fmt::format(", and {} by gpushare's plugin", by_gpushare) : "");
  return check;
}

Check CheckDrivers(const DoctorContext& context) {
  Check check;
  std::size_t cards = 0;
  for (const Node* node : context.cluster.ledger.Nodes()) {
    cards += node->has_agent ? node->cards.size() : 0;
    if (node->fault.empty()) continue;
    const Advice advice = node->fault.advice();
    const Workload* set = AgentSetFor(context, context.cluster.nodes.at(node->name).traits);
    std::string fix = advice.remedy;
    if (set != nullptr && node->lacks_nvml && TextAt(set->PodSpec(), "runtimeClassName").empty()) {
      fix = fmt::format(
          "if nvidia-smi works on the node, {}; else install NVIDIA's driver "
          "and container toolkit",
          set->Upgrade("--set runtimeClassName=nvidia"));
    }
    check.Add(IsInService(context, *node), TitleOf(*node), advice.cause, fix);
  }
  check.summary = "NVML shows " + Counted(cards, "card");
  return check;
}

Check CheckCapacity(const DoctorContext& context) {
  Check check{.summary = "the kubelets offer what the published cards make"};
  for (const Node* node : context.cluster.ledger.Nodes()) {
    if (!node->has_agent || !IsServing(*node)) continue;
    const Counts& allocatable = context.cluster.nodes.at(node->name).allocatable;
    for (const auto& [resource, expected] : ExpectedOn(*node)) {
      const std::int64_t shown = CountOf(allocatable, resource);
      if (expected == 0 ? shown > 0 : shown == expected) continue;
      // The kubelet passes over an amount that the node does not list at all.
      const bool breaks_pods =
          shown == 0 && (allocatable.contains(resource) || !StatusResourcesOf(*node).contains(resource));
      check.Add(breaks_pods && IsInService(context, *node), TitleOf(*node),
                fmt::format("it offers {} of {}, but its cards make {}", shown, resource,
                            expected == 0 ? "more" : std::to_string(expected)),
                RestartAgent(context, *node));
    }
  }
  return check;
}

Check CheckUnits(const DoctorContext& context) {
  Check check{.summary = "no node counts in a unit of another system's"};
  std::map<std::string, std::map<std::string, std::vector<std::string>>> nodes;  // By resource and unit.
  for (const Node* node : context.cluster.ledger.Nodes()) {
    for (const std::string& resource : node->status_only) {
      if (!IsServing(*node) || node->offered.contains(resource)) continue;
      check.Warn(
          TitleOf(*node),
          fmt::format(
              "it offers no {} until five minutes after the last pod that holds it as devices has ended",
              resource),
          fmt::format("wait, or run: kubectl drain {} --ignore-daemonsets", ShellWord(node->name)));
    }
    if (node->offered.contains(gpushare::kMemory))
      nodes[gpushare::kMemory][ToString(node->units.gpushare)].push_back(node->name);
    for (const char* resource : {volcano::kMemory, volcano_vgpu::kMemory}) {
      if (node->offered.contains(resource))
        nodes[resource][fmt::format("{} MiB", node->units.volcano_mebibytes)].push_back(node->name);
    }
  }
  std::vector<std::string> summaries;
  for (const auto& [resource, by_unit] : nodes) {
    std::vector<std::string> parts;
    for (const auto& [unit, names] : by_unit)
      parts.push_back(fmt::format("{} on {}", unit, by_unit.size() == 1 ? "every node" : FirstFew(names, 3)));
    summaries.push_back(fmt::format("{} counts in {}", resource, Join(parts, ", and in ")));
    if (by_unit.size() == 1) continue;
    check.Warn("resource " + resource,
               "the same number is two sizes: it counts in " + Join(parts, ", and in "),
               resource == gpushare::kMemory
                   ? "drain the odd nodes, and restart their agents with the others' --memory-unit"
                   : "drain the odd nodes, and restart their agents with the others' --gpu-memory-factor");
  }
  if (!summaries.empty()) check.summary = Join(summaries, "; ");
  return check;
}

Check CheckOtherPlugins(const DoctorContext& context) {
  Check check{.summary = "the agents have their cards to themselves"};
  const auto stop = [](const std::string& resource, const Node& node) {
    return resource == hami::kCards
               ? fmt::format(
                     "kubectl label --overwrite node {} nvidia.com/gpu.deploy.device-plugin=false, or take "
                     "the node out of that plugin's DaemonSet",
                     ShellWord(node.name))
               : "take the node out of that plugin's DaemonSet";
  };
  std::set<std::string> reported;
  for (const Node* node : context.cluster.ledger.Nodes()) {
    if (!node->has_agent || !IsServing(*node)) continue;
    for (const std::string resource :
         {hami::kCards, gpushare::kMemory, volcano::kMemory, volcano_vgpu::kNumber}) {
      if (node->offered.contains(resource) || node->status_only.contains(resource) ||
          CountOf(context.cluster.nodes.at(node->name).allocatable, resource) <=
              (resource == hami::kCards ? node->excluded_cards : 0))
        continue;
      check.Warn(TitleOf(*node),
                 fmt::format("another plugin offers {} of the same cards, and keeps its own books", resource),
                 stop(resource, *node));
      reported.insert(node->name);
    }
  }
  for (const OtherPlugin& plugin : context.cluster.other_plugins) {
    const Node* node = context.cluster.ledger.FindNode(plugin.node);
    if (node == nullptr || !node->has_agent || node->excluded_cards > 0 || reported.contains(plugin.node))
      continue;
    check.Warn(
        "pod " + plugin.pod,
        fmt::format("it is another GPU plugin on {}, and may take the agent's resources over", plugin.node),
        stop("", *node));
  }
  return check;
}

}  // namespace gpuslice::diagnose
