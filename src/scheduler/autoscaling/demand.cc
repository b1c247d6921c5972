#include "scheduler/autoscaling/demand.h"

#include <fmt/format.h>

namespace gpuslice::scheduler {
namespace {

// Null if the pod counts.
const char* WhyLeftOut(const Pod& pod, const Ledger& ledger) {
  if (pod.condition.kind == SchedulingCondition::Kind::kGated) return "the pod has a scheduling gate";
  if (!pod.request.flaw.empty()) return "its request can run nowhere";
  if (pod.awaits_claim) return "one of its resourceClaims does not exist";
  return ledger.HasRoomInSight(pod) ? "room is being made for it on a node that exists" : nullptr;
}

}  // namespace

WaitingDemand DemandIn(const Ledger& ledger, absl::FunctionRef<bool(const Pod&)> has_settled) {
  using enum SchedulingCondition::Kind;
  std::vector<const Pod*> waiting = ledger.Waiting();
  std::ranges::sort(waiting, {}, [](const Pod* it) { return std::tie(it->created, it->uid); });
  WaitingDemand demand;
  std::map<std::string, Applicant> gangs;
  for (const Pod* pod : waiting) {
    if (pod->is_ending || (pod->condition.kind != kNoNode && pod->condition.kind != kGated) ||
        !has_settled(*pod))
      continue;
    if (const char* why = WhyLeftOut(*pod, ledger)) {
      demand.left_out.emplace_back(Owner(*pod), why);
    } else {
      (pod->member ? gangs[pod->member->gang] : demand.applicants.emplace_back()).emplace_back(*pod);
    }
  }
  for (auto& [name, members] : gangs) {
    const Gang gang = ledger.GangNamed(name);
    if (gang.StartsTogether() && (gang.size == 0 || std::cmp_less(members.size(), gang.Needed()))) {
      for (const Owner& member : members)
        demand.left_out.emplace_back(member, "too few pods of its group wait");
      continue;
    }
    const auto together = gang.StartsTogether() ? gang.Needed() : 1;
    demand.applicants.emplace_back(members.begin(), members.begin() + together);
    for (const Owner& member : members | std::views::drop(together)) demand.applicants.push_back({member});
  }
  return demand;
}

std::string NoNodeBecause(std::string_view why) {
  return fmt::format("no node has been asked for, because {}", why);
}

std::string WhyNoNewNode(NewNodesPlan::Verdict verdict) {
  using enum NewNodesPlan::Verdict;
  switch (verdict) {
    case kNoTypeAllowed:
      return NoNodeBecause(
          "its node selector, affinity or tolerations rule out every pool; change them, or add a pool to "
          "autoscaling.pools");
    case kTooLarge:
      return NoNodeBecause(
          "it fits no empty node of any pool; ask for less or another model, or add a pool to "
          "autoscaling.pools");
    case kPoolFull:
      return NoNodeBecause(
          "each pool that could hold it is at its maxNodes, or 100 nodes are asked for already");
    case kOverQuota:
      return NoNodeBecause("it would be past its namespace's quota");
    default:
      return NoNodeBecause("a node that exists has room for it");
  }
}

std::string NodeAskedOf(const std::string& pool) {
  return fmt::format("a new node of the pool {} has been asked for", pool);
}

}  // namespace gpuslice::scheduler
