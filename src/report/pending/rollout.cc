#include "report/pending/rollout.h"

#include <fmt/format.h>

#include "base/text.h"
#include "placement/fit/node_filter.h"

namespace gpuslice::report {
namespace {

// The API server cuts a generateName to this length.
constexpr std::size_t kLongestGenerateName = 58;

// "DEPLOYMENT-" from "DEPLOYMENT-HASH-", whose end may have been cut. "" for a name of another form.
std::string_view DeploymentPrefixOf(const Pod& pod) {
  std::string_view name = GenerateNameOf(pod);
  if (name.ends_with('-')) {
    name.remove_suffix(1);
  } else if (name.size() != kLongestGenerateName) {
    return "";
  }
  const std::size_t dash = name.find_last_not_of("456789bcdf");  // The letters of a pod-template-hash.
  const bool has_hash = dash != std::string_view::npos && name[dash] == '-' && dash + 1 < name.size();
  return has_hash ? name.substr(0, dash + 1) : "";
}

struct Siblings {
  std::vector<const Pod*> old;
  bool is_moving = false;  // One is ending, or a new one is starting, so the rollout goes on by itself.

  void Add(const Pod& other, bool is_old) {
    if (is_old) old.push_back(&other);
    is_moving = is_moving || other.is_ending || (!is_old && other.readiness != Readiness::kReady);
  }
};

Siblings SiblingsInDeployment(const Snapshot& cluster, const Pod& pod, std::string_view prefix) {
  Siblings siblings;
  cluster.ForEachNodeInfo([&](const NodeInfo& info) {
    for (const Allocation& allocation : info.allocations) {
      const Pod& other = allocation.owner.pod();
      if (other.owner != pod.owner || other.ns != pod.ns || DeploymentPrefixOf(other) != prefix) continue;
      const bool is_old = GenerateNameOf(other) != GenerateNameOf(pod);
      // The pods of a Job or a ReplicaSet that is only named so lack the label.
      if (!is_old || other.labels.view().contains("pod-template-hash\"")) siblings.Add(other, is_old);
    }
  });
  return siblings;
}

// A DaemonSet's pod may go to one node, where any other of its pods is the old one.
Siblings SiblingsInDaemonSet(const Pod& pod, std::span<const NodeInfo* const> nodes) {
  Siblings siblings;
  if (nodes.size() != 1) return siblings;
  for (const Allocation& allocation : nodes.front()->allocations) {
    const Pod& other = allocation.owner.pod();
    if (other.owner == pod.owner && other.ns == pod.ns && GenerateNameOf(other) == GenerateNameOf(pod))
      siblings.Add(other, true);
  }
  return siblings;
}

bool FitsWithout(const std::vector<const Pod*>& gone, const Snapshot& cluster, const Pod& pod,
                 std::span<const NodeInfo* const> nodes) {
  Snapshot without = cluster.Fork();
  for (const Pod* other : gone)
    without.Remove(other->node, [&](const Allocation& it) { return &it.owner.pod() == other; });
  NodeFilter before(pod, TightestFit(), cluster.AllowanceOf(pod));
  NodeFilter filter(pod, TightestFit(), without.AllowanceOf(pod));
  return std::ranges::any_of(nodes, [&](const NodeInfo* now) {
    const NodeInfo& info = *without.NodeInfoNumbered(now->number);
    // A pod that ends on another node helps only where the quota is what lacks.
    const bool has_changed = &info != now || before.WhyNot(*now);
    return has_changed && Covers(info.occupancy.free, pod.request.host) && !filter.WhyNot(info);
  });
}

}  // namespace

std::string HowToEndOldPodsFirst(bool is_daemon_set) {
  return std::string("set maxSurge: 0 and a maxUnavailable of 1 or more in its rollingUpdate") +
         (is_daemon_set ? "" : ", or set its strategy.type to Recreate");
}

std::optional<Advice> AdviceOnRollout(const Snapshot& cluster, const Pod& pod,
                                      std::span<const NodeInfo* const> nodes) {
  const bool is_daemon = pod.owner == Controller::kDaemonSet;
  std::string_view name = is_daemon ? GenerateNameOf(pod) : DeploymentPrefixOf(pod);
  if (nodes.empty() || name.empty() || (!is_daemon && pod.owner != Controller::kController))
    return std::nullopt;
  const Siblings siblings =
      is_daemon ? SiblingsInDaemonSet(pod, nodes) : SiblingsInDeployment(cluster, pod, name);
  if (siblings.old.empty() || siblings.is_moving || !FitsWithout(siblings.old, cluster, pod, nodes))
    return std::nullopt;
  if (name.ends_with('-')) name.remove_suffix(1);
  return Advice{
      .cause = fmt::format("the old pods of its own {} {} hold the room, and end only once it runs",
                           is_daemon ? "DaemonSet" : "Deployment", name),
      .remedy = fmt::format("with kubectl edit {} {} -n {}, {}", is_daemon ? "daemonset" : "deployment",
                            ShellWord(name), ShellWord(pod.ns), HowToEndOldPodsFirst(is_daemon))};
}

}  // namespace gpuslice::report
