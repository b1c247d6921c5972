#include "placement/plan/preemption.h"

#include <algorithm>
#include <ranges>

#include "placement/plan/vacancies.h"

namespace gpuslice {
namespace {

// As kube-scheduler's own preemption does, it compares a sample of a large cluster.
constexpr std::size_t kMostPlansCompared = 200;

class PreemptionPlanner {
 public:
  PreemptionPlanner(Snapshot& cluster, PreemptionTask& input, VictimRules& rules)
      : cluster_(cluster), input_(input), rules_(rules) {}

  PreemptionPlan Plan() && {
    std::ranges::stable_sort(input_.prospects, {}, [](const Prospect& it) {
      return std::pair(it.is_candidate, it.lowest_priority);
    });
    for (const Prospect& prospect : input_.prospects) {
      if (plan_.eviction &&
          (compared_ == kMostPlansCompared || prospect.is_candidate != (&prospect - 1)->is_candidate ||
           prospect.lowest_priority >
               std::max<std::int64_t>(plan_.eviction->severity.highest_priority, INT32_MIN)))
        break;
      Try(prospect);
    }
    if (plan_.eviction || !input_.names_blockers) {
      plan_.blockers.clear();
      return std::move(plan_);
    }
    for (const std::size_t node : input_.blocked) {
      std::set<Protection> found = PlanOn(node).error_or(std::set<Protection>());
      if (found.empty()) plan_.unblocked.push_back(node);
      plan_.blockers.merge(found);
    }
    return std::move(plan_);
  }

 private:
  void Try(const Prospect& prospect) {
    auto eviction = PlanOn(prospect.node);
    if (!eviction) {
      (eviction.error().empty() ? plan_.hopeless : plan_.blocked).push_back(prospect.node);
      if (plan_.blocked.size() <= kMostBlockedNodesNamed) plan_.blockers.merge(eviction.error());
      return;
    }
    if (!eviction->has_host_room && !prospect.is_candidate) {
      plan_.short_of_host.push_back(prospect.node);
      return;
    }
    if (input_.allowance) {
      const Node& node = cluster_.NodeInfoNumbered(prospect.node)->node;
      const QuotaUse use =
          QuotaUseOf(Allocate(Owner(eviction->placed), Allocation::State::kReserved, node), node);
      if (!FreeQuota(*input_.allowance, use, *eviction)) {
        plan_.over_quota.emplace_back(prospect.node, use);
        return;
      }
    }
    ++compared_;
    if (!plan_.eviction || eviction->severity < plan_.eviction->severity)
      plan_.eviction = std::move(*eviction);
  }

  // Adds as few of the pod's own namespace to the victims as its quota needs.
  bool FreeQuota(Allowance allowance, const QuotaUse& needs, Eviction& eviction) {
    const VictimGroup taken{.pods = {eviction.victims.begin(), eviction.victims.end()}};
    std::vector<const VictimGroup*> all = {&taken};
    const auto count = [&](const VictimGroup& group, auto change) {
      for (const Victim& victim : group.pods) {
        if (victim.owner.ns() == input_.pod.ns) (allowance.*change)(victim.pod(), victim.use);
      }
    };
    count(taken, &Allowance::Refund);
    while (const Allowance::Entry* exceeded = allowance.Exceeded(needs)) {
      if (!AddOwnVictim(exceeded->limit, all)) return false;
      count(*all.back(), &Allowance::Refund);
    }
    for (const VictimGroup* group : all | std::views::drop(1) | std::views::reverse) {
      count(*group, &Allowance::Charge);
      if (allowance.Exceeded(needs) == nullptr) continue;
      count(*group, &Allowance::Refund);
      eviction.victims.append_range(group->pods);
      eviction.severity.Add(*group, LossOf(group->pods.front().pod()), {});
    }
    return true;
  }

  bool AddOwnVictim(const QuotaLimit& limit, std::vector<const VictimGroup*>& all) {
    const auto frees_some = [&](const Victim& it) {
      return it.use[limit.resource] > 0 && limit.Covers(it.pod().priority_class.view());
    };
    for (const VictimGroup& group : rules_.OwnVictims()) {
      if (std::ranges::none_of(group.pods, frees_some) || std::ranges::contains(all, &group) ||
          std::ranges::contains(all.front()->pods, group.pods.front().owner, &Victim::owner))
        continue;
      all.push_back(&group);
      const Protection* protection = rules_.ProtectionAgainst(group, all);
      if (protection == nullptr) return true;
      plan_.blockers.insert(*protection);
      all.pop_back();
    }
    return false;
  }

  Loss LossOf(const Pod& victim) {
    return (vacancies_ ? *vacancies_ : vacancies_.emplace(cluster_)).LossOf(victim);
  }

  std::expected<Eviction, std::set<Protection>> PlanOn(std::size_t node) {
    if (cluster_.NodeInfoNumbered(node) == nullptr) return std::unexpected(std::set<Protection>());
    const Snapshot::Checkpoint before = cluster_.SetCheckpoint();
    if (const auto reserved = input_.reserved.find(node); reserved != input_.reserved.end()) {
      for (const Owner& owner : reserved->second) cluster_.Add(owner, Allocation::State::kReserved);
    }
    auto eviction = PlanEviction(*cluster_.NodeInfoNumbered(node), input_.pod, rules_,
                                 [&](const Pod& victim) { return LossOf(victim); });
    cluster_.RollBack(before);
    return eviction;
  }

  Snapshot& cluster_;
  PreemptionTask& input_;
  VictimRules& rules_;
  std::optional<Vacancies> vacancies_;
  std::size_t compared_ = 0;
  PreemptionPlan plan_;
};

}  // namespace

PreemptionPlan PlanPreemption(PreemptionInput input, ProtectionOf protection_of) {
  std::vector<std::string> leaving;
  Standing standing;
  if (input.weighs_quotas && input.allowance) {
    for (const Owner& other : RemoveLeavingPods(input.cluster, input.evicted)) {
      if (other.ns() != input.pod.ns) continue;
      const Node& node = input.cluster.FindNodeInfo(other.pod().node)->node;
      input.allowance->Refund(other.pod(),
                              QuotaUseOf(Allocate(other, Allocation::State::kBound, node), node));
      leaving.push_back(other.uid());
    }
    standing = StandingOf(input.allowance, input.cluster.LeastUseOf(input.pod.request));
  }
  VictimRules rules(input.cluster, input.pod, standing, protection_of);
  if (standing.is_over_quota && rules.OwnVictims().empty()) return {};
  PreemptionPlan plan = PlanPreemptionOn(input.cluster, input, rules);
  if (plan.eviction) plan.eviction->leaving = std::move(leaving);
  return plan;
}

PreemptionPlan PlanPreemptionOn(Snapshot& cluster, PreemptionTask& task, VictimRules& rules) {
  return PreemptionPlanner(cluster, task, rules).Plan();
}

}  // namespace gpuslice
