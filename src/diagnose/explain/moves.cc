#include "diagnose/explain/moves.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cluster/budgets.h"
#include "cluster/volumes.h"
#include "placement/plan/move_budget.h"
#include "report/pending/move_advice.h"

namespace gpuslice::diagnose {
namespace {

// It has no members if the pod's gang has too few.
GangInput InputFor(const Ledger& ledger, const Pod& pod, SchedulingRules& rules) {
  GangInput input{.cluster = ledger.snapshot().Fork(), .needed = 1};
  std::vector<const Pod*> members = {&pod};
  if (const Gang gang = pod.member ? ledger.GangNamed(pod.member->gang) : Gang{.size = 1};
      gang.StartsTogether()) {
    if (gang.size == 0 || std::ssize(gang.waiting) < gang.Needed()) return input;
    members = gang.waiting;
    input.needed = static_cast<std::size_t>(gang.Needed());
  }
  for (const Pod* member : members) {
    std::vector<std::size_t>& nodes = input.members.emplace_back(GangMember{.owner = Owner(*member)}).nodes;
    ledger.ForEachNodeInfo([&](const NodeInfo& info) {
      if (!info.node.cards.empty() && rules.MayRunOn(*member, info)) nodes.push_back(info.number);
    });
  }
  return input;
}

}  // namespace

MovePlan PlanMovesFor(const ClusterState& cluster, Reader& reader, const Pod& pod) {
  cluster::Volumes volumes(reader.client());
  SchedulingRules rules(
      cluster.ledger.snapshot(),
      [&](const std::string& node) {
        return cluster.nodes.contains(node) ? &cluster.nodes.at(node).traits : nullptr;
      },
      [&]() -> const auto& { return volumes.Rules(); });
  const GangInput input = InputFor(cluster.ledger, pod, rules);
  if (input.members.empty()) return {};
  cluster::Budgets budgets;
  const auto plan = [&] {
    return PlanMoves(
        input, {.policy = TightestFit(),
                .may_run_on = [&](const Pod& it, const NodeInfo& info) { return rules.MayRunOn(it, info); },
                .protection_of = [&](const Pod& it) { return budgets.ProtectionOf(it); },
                .now = UnixSeconds(),
                .most_moves = static_cast<std::size_t>(MoveBudget::kFull)});
  };
  // The budgets are listed only where they could matter.
  if (MovePlan unchecked = plan(); unchecked.steps.empty()) return unchecked;
  constexpr const char* kLoss = "a budget may forbid the moves that are named";
  if (const auto listed = budgets.Refresh(reader.client(), {}); !listed) {
    if (listed.error().code == Error::Code::kForbidden) {
      reader.NoteMissingRight("list poddisruptionbudgets", kLoss);
    } else {
      reader.NoteGap(fmt::format("{}, because {}", kLoss, listed.error().Text()));
    }
  }
  return plan();
}

void AddMoves(const ClusterState& cluster, Reader& reader, const Pod& pod, Explanation& explanation) {
  if (!cluster.knows_all_pods || !cluster.knows_nodes || !cluster.ledger.HasMovablePods() ||
      !AsksForGpu(pod) || pod.condition.kind != SchedulingCondition::Kind::kNoNode)
    return;
  // The planner cannot check all of such a pod's rules, and one of those may be what stops it.
  if (pod.has_opaque_rules &&
      (!report::IsLackOfRoom(explanation.cause.reason) || explanation.cause.reason == Reason::kOtherResource))
    return;
  const MovePlan plan = PlanMovesFor(cluster, reader, pod);
  if (plan.steps.empty()) return;
  const Snapshot& snapshot = cluster.ledger.snapshot();
  for (const Move& move : plan.Moves()) {
    explanation.moves.push_back({.pod = FullName(move.from.pod()),
                                 .node = move.to.node,
                                 .cards = report::CardIndexesOf(move.to, snapshot)});
  }
  explanation.notes.push_back(
      fmt::format("moving {} would let it start; kubectl gpuslice defragment {} does that",
                  report::DescribeMoves(plan, snapshot), ShellWord(FullName(pod))));
}

}  // namespace gpuslice::diagnose
