#include "placement/plan/emptying.h"

#include "placement/plan/moves.h"

namespace gpuslice {
namespace {

std::vector<std::size_t> OccupiedNodesOf(const Snapshot& cluster) {
  std::vector<std::size_t> numbers;
  cluster.ForEachNodeInfo([&](const NodeInfo& info) {
    if (IsOccupied(info)) numbers.push_back(info.number);
  });
  return numbers;
}

}  // namespace

bool NeedsItsNode(const Allocation& allocation) {
  const Pod& pod = allocation.owner.pod();
  return !allocation.slices.empty() && !pod.is_ending && pod.owner != Controller::kDaemonSet &&
         pod.owner != Controller::kKubelet;
}

bool IsOccupied(const NodeInfo& info) { return std::ranges::any_of(info.allocations, NeedsItsNode); }

Emptying::Emptying(Snapshot& cluster, const Policy& policy, NodeRule may_run_on)
    : cluster_(cluster), finder_(cluster, policy, may_run_on, OccupiedNodesOf(cluster)) {}

std::optional<std::vector<Move>> Emptying::Plan(std::size_t node) {
  const NodeInfo& info = *cluster_.NodeInfoNumbered(node);
  std::vector<Allocation> movers;
  for (const Allocation& it : info.allocations) {
    if (!NeedsItsNode(it)) continue;
    if (it.state < Allocation::State::kBound || RestraintOn(it, info.node) != Restraint::kNone ||
        !finder_.HasRoomFor(it, info))
      return std::nullopt;
    movers.push_back(it);
  }
  const Snapshot::Checkpoint before = cluster_.SetCheckpoint();
  cluster_.Remove(info.node.name, NeedsItsNode);
  auto moves = finder_.Relocate(std::move(movers), nullptr);
  cluster_.RollBack(before);
  return moves ? std::optional(std::move(*moves)) : std::nullopt;
}

}  // namespace gpuslice
