#include <fmt/format.h>

#include <array>

#include "api/compat/hami.h"
#include "base/text.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

// By these, Cluster Autoscaler's cloud providers know a node that should have GPUs.
constexpr std::array kGpuLabels = {"cloud.google.com/gke-accelerator", "kubernetes.azure.com/accelerator",
                                   "k8s.amazonaws.com/accelerator",    "cluster-api/accelerator",
                                   "aliyun.accelerator/nvidia_name",   "cloud.tencent.com/tke-accelerator",
                                   "cloud.digitalocean.com/gpu-node",  "k8s.scw.cloud/gpu",
                                   "magnum.openstack.org/gpu",         "node.kubernetes.ovhcloud.com/gpu"};

}  // namespace

// A managed cluster does not show its autoscaler, so the nodes alone decide.
Check CheckAutoscaler(const DoctorContext& context) {
  Check check{.summary = "Cluster Autoscaler would count no node as unready for lack of nvidia.com/gpu"};
  std::map<std::string, std::vector<std::string>> unready;  // By label.
  for (const Node* node : context.cluster.ledger.Nodes()) {
    const NodeFacts& facts = context.cluster.nodes.at(node->name);
    // With hami, the amount is missing only for a fault that another check reports.
    if (!node->has_agent || node->spellings.contains(Spelling::kHami) ||
        CountOf(facts.allocatable, hami::kCards) > 0)
      continue;
    const auto* label = std::ranges::find_if(
        kGpuLabels, [&](const char* name) { return facts.traits.labels.Find(name).has_value(); });
    if (label != kGpuLabels.end()) unready[*label].push_back(node->name);
  }
  const std::vector<const Workload*> agents = context.Own("agent");
  std::string fix = "add hami to the agents' --spellings";
  if (!agents.empty()) {
    std::vector<std::string> spellings = SplitList(FlagIn(agents.front()->PodSpec(), "--spellings"));
    std::erase_if(spellings, [](const std::string& name) { return name == "gpuslice" || name == "hami"; });
    spellings.emplace_back("hami");
    fix = agents.front()->Upgrade("--set " + ShellWord("spellings={" + Join(spellings, ",") + "}"));
  }
  for (const auto& [label, names] : unready) {
    check.Warn(
        (names.size() == 1 ? "node " : "nodes ") + FirstFew(names, 3),
        fmt::format(
            "Cluster Autoscaler, if it runs here, counts a node with the label {} and no nvidia.com/gpu "
            "as unready; it may remove such nodes, and stops scaling every pool if there are many",
            label),
        fix);
  }
  return check;
}

}  // namespace gpuslice::diagnose
