#include "diagnose/explain/node_verdicts.h"

#include "api/resource_names.h"
#include "api/resources.h"
#include "report/pending/verdicts.h"

namespace gpuslice::diagnose {
namespace {

using TakenByNode = std::map<std::string, Counts>;

std::optional<report::Shortage> ShortageOn(const ClusterState& cluster, const TakenByNode& extended_taken,
                                           const NodeInfo& info, const PendingPod& pending) {
  const NodeFacts& facts = cluster.nodes.at(info.node.name);
  std::optional<report::Shortage> found = report::HostShortageOn(info, pending.pod);
  if (const auto most = facts.traits.most_pods)
    report::NoteShortage(found, "pods", 1, *most, *most - std::ssize(info.allocations));
  const auto taken = extended_taken.find(info.node.name);
  for (const auto& [resource, needs] : pending.extended) {
    if (IsAmount(resource) || info.node.offered.contains(resource)) continue;  // NodeFilter checks these.
    const std::int64_t has = CountOf(facts.allocatable, resource);
    report::NoteShortage(found, resource, needs, has,
                         has - (taken != extended_taken.end() ? CountOf(taken->second, resource) : 0));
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

NodeVerdicts VerdictsOn(const ClusterState& cluster, const Snapshot& snapshot,
                        const TakenByNode& extended_taken, const PendingPod& pending,
                        std::optional<Allowance> allowance) {
  NodeFilter filter(pending.pod, TightestFit(), std::move(allowance));
  const std::optional<report::Shortage> unoffered = UnofferedResourceOf(cluster, pending);
  const auto obstacles_on = [&](const NodeInfo& info, bool) {
    return report::Obstacles{
        .barrier = report::BarrierOn(pending.rules, cluster.nodes.at(info.node.name).traits),
        .shortage = unoffered ? unoffered : ShortageOn(cluster, extended_taken, info, pending)};
  };
  report::Verdicts judged = report::JudgeNodes(snapshot, pending.pod, filter, obstacles_on);
  NodeVerdicts verdicts{.fitting = SortedNames(judged.fitting), .overall = std::move(judged.overall)};
  verdicts.refusing.reserve(judged.refusing.size());
  for (report::RefusingNodes& group : judged.refusing)
    verdicts.refusing.push_back({.cause = std::move(group.cause), .nodes = SortedNames(group.nodes)});
  return verdicts;
}

}  // namespace

NodeVerdicts FilterNodes(const ClusterState& cluster, const PendingPod& pending) {
  return VerdictsOn(cluster, cluster.ledger.snapshot(), cluster.extended_taken, pending,
                    cluster.ledger.AllowanceFor(pending.pod));
}

NodeVerdicts WhatIf::FilterNodes(const PendingPod& pending) const {
  return VerdictsOn(cluster_, snapshot_, extended_taken_, pending, snapshot_.AllowanceOf(pending.pod));
}

std::int64_t WhatIf::AddCopies(const PendingPod& pending, std::int64_t copies) {
  std::vector<std::size_t> allowed;  // By number, since a node's NodeInfo is replaced when it changes.
  for (const NodeInfo* info : snapshot_.NodeInfos()) {
    if (MayRunOn(pending.rules, cluster_.nodes.at(info->node.name).traits)) allowed.push_back(info->number);
  }
  for (std::int64_t copy = 0; copy < copies; ++copy) {
    NodeFilter filter(pending.pod, TightestFit(), snapshot_.AllowanceOf(pending.pod));
    const NodeInfo* best = nullptr;
    double least = 0;
    for (const std::size_t number : allowed) {
      const NodeInfo& info = *snapshot_.NodeInfoNumbered(number);
      const std::optional<double> cost = filter.Cost(info);
      if (!cost || (best != nullptr && *cost >= least) ||
          ShortageOn(cluster_, extended_taken_, info, pending))
        continue;
      best = &info;
      least = *cost;
    }
    if (best == nullptr) return copy;
    auto fit = filter.Place(*best);
    if (!fit) return copy;
    for (const auto& [resource, amount] : pending.extended)
      extended_taken_[best->node.name][resource] += amount;
    snapshot_.Add(Owner(PlacedOn(pending.pod, best->node.name, std::move(fit->placement))),
                  Allocation::State::kBooked);
  }
  return copies;
}

void WhatIf::Remove(const PendingPod& existing) {
  const auto is_it = [&](const Allocation& it) { return it.owner.uid() == existing.pod.uid; };
  const NodeInfo* info = snapshot_.FindNodeInfo(existing.pod.node);
  if (info == nullptr || std::ranges::none_of(info->allocations, is_it)) return;
  snapshot_.Remove(existing.pod.node, is_it);
  for (const auto& [resource, amount] : existing.extended)
    extended_taken_[existing.pod.node][resource] -= amount;
}

}  // namespace gpuslice::diagnose
