#include "diagnose/explain/node_verdicts.h"

#include "api/resource_names.h"
#include "api/resources.h"
#include "report/pending/verdicts.h"

namespace gpuslice::diagnose {
namespace {

std::optional<report::Shortage> ShortageOn(const ClusterState& cluster, const NodeInfo& info,
                                           const PendingPod& pending) {
  const NodeFacts& facts = cluster.nodes.at(info.node.name);
  std::optional<report::Shortage> found = report::HostShortageOn(info, pending.pod);
  if (const auto most = facts.traits.most_pods)
    report::NoteShortage(found, "pods", 1, *most, *most - std::ssize(cluster.ledger.PodsOn(info.node.name)));
  const auto taken = cluster.extended_taken.find(info.node.name);
  for (const auto& [resource, needs] : pending.extended) {
    if (IsAmount(resource) || info.node.offered.contains(resource)) continue;  // NodeFilter checks these.
    const std::int64_t has = CountOf(facts.allocatable, resource);
    report::NoteShortage(
        found, resource, needs, has,
        has - (taken != cluster.extended_taken.end() ? CountOf(taken->second, resource) : 0));
  }
  return found;
}

// For one of our own resources, NodeFilter has more to say.
std::optional<report::Shortage> UnofferedResourceOf(const ClusterState& cluster, const PendingPod& pending) {
  for (const auto& [resource, needs] : pending.extended) {
    const auto offers_it = [&](const auto& node) { return CountOf(node.second.allocatable, resource) > 0; };
    if (needs > 0 && !IsGpuResource(resource) && std::ranges::none_of(cluster.nodes, offers_it))
      return report::Shortage{.resource = resource, .needs = needs, .is_lasting = true, .is_offered = false};
  }
  return std::nullopt;
}

std::vector<std::string> SortedNames(const std::vector<const NodeInfo*>& nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const NodeInfo* info : nodes) names.push_back(info->node.name);
  std::ranges::sort(names);
  return names;
}

const NodeInfo* CheapestFor(const ClusterState& cluster, const PendingPod& pending,
                            const std::vector<const NodeInfo*>& infos, NodeFilter& filter) {
  const NodeInfo* best = nullptr;
  double least = 0;
  for (const NodeInfo* info : infos) {
    const std::optional<double> cost = filter.Cost(*info);
    if (!cost || (best != nullptr && *cost >= least) || ShortageOn(cluster, *info, pending)) continue;
    best = info;
    least = *cost;
  }
  return best;
}

}  // namespace

NodeVerdicts FilterNodes(const ClusterState& cluster, const PendingPod& pending) {
  NodeFilter filter(pending.pod, TightestFit(), cluster.ledger.AllowanceFor(pending.pod));
  const std::optional<report::Shortage> unoffered = UnofferedResourceOf(cluster, pending);
  const auto obstacles_on = [&](const NodeInfo& info, bool) {
    return report::Obstacles{
        .barrier = report::BarrierOn(pending.rules, cluster.nodes.at(info.node.name).traits),
        .shortage = unoffered ? unoffered : ShortageOn(cluster, info, pending)};
  };
  report::Verdicts judged = report::JudgeNodes(cluster.ledger, pending.pod, filter, obstacles_on);
  NodeVerdicts verdicts{.fitting = SortedNames(judged.fitting), .overall = std::move(judged.overall)};
  verdicts.refusing.reserve(judged.refusing.size());
  for (report::RefusingNodes& group : judged.refusing)
    verdicts.refusing.push_back({.cause = std::move(group.cause), .nodes = SortedNames(group.nodes)});
  return verdicts;
}

std::int64_t BookCopies(ClusterState& cluster, const PendingPod& pending, std::int64_t copies) {
  std::vector<const NodeInfo*> infos = cluster.ledger.NodeInfos();
  std::erase_if(infos, [&](const NodeInfo* info) {
    return !MayRunOn(pending.rules, cluster.nodes.at(info->node.name).traits);
  });
  for (std::int64_t copy = 0; copy < copies; ++copy) {
    NodeFilter filter(pending.pod, TightestFit(), cluster.ledger.AllowanceFor(pending.pod));
    const NodeInfo* best = CheapestFor(cluster, pending, infos, filter);
    if (best == nullptr) return copy;
    auto fit = filter.Place(*best);
    if (!fit) return copy;
    for (const auto& [resource, amount] : pending.extended)
      cluster.extended_taken[best->node.name][resource] += amount;
    cluster.ledger.Book(PlacedOn(pending.pod, best->node.name, std::move(fit->placement)));
  }
  return copies;
}

}  // namespace gpuslice::diagnose
