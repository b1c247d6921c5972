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
  PreemptionPlanner(PreemptionInput& input, absl::FunctionRef<const Protection*(const Pod&)> protection)
      : input_(input), protection_(protection) {}

  PreemptionPlan Plan() && {
    std::ranges::stable_sort(input_.prospects, {}, [](const Prospect& it) {
      return std::pair(it.is_candidate, it.lowest_priority);
    });
    for (const Prospect& prospect : input_.prospects) {
      if (plan_.eviction &&
          (compared_ == kMostPlansCompared || prospect.is_candidate != (&prospect - 1)->is_candidate ||
           prospect.lowest_priority > plan_.eviction->severity.highest_priority))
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
      const Node& node = input_.cluster.NodeInfoNumbered(prospect.node)->node;
      const QuotaUse use =
          QuotaUseOf(Allocate(Owner(eviction->placed), Allocation::State::kReserved, node), node);
      if (input_.allowance->Exceeded(use) != nullptr) {
        plan_.over_quota.emplace_back(prospect.node, use);
        return;
      }
    }
    ++compared_;
    if (!plan_.eviction || eviction->severity < plan_.eviction->severity)
      plan_.eviction = std::move(*eviction);
  }

  std::expected<Eviction, std::set<Protection>> PlanOn(std::size_t node) {
    Snapshot& cluster = input_.cluster;
    if (cluster.NodeInfoNumbered(node) == nullptr) return std::unexpected(std::set<Protection>());
    const Snapshot::Checkpoint before = cluster.SetCheckpoint();
    if (const auto reserved = input_.reserved.find(node); reserved != input_.reserved.end()) {
      for (const Owner& owner : reserved->second) cluster.Add(owner, Allocation::State::kReserved);
    }
    const auto loss = [&](const Pod& victim) {
      return (vacancies_ ? *vacancies_ : vacancies_.emplace(cluster)).LossOf(victim);
    };
    auto eviction =
        PlanEviction(*cluster.NodeInfoNumbered(node), input_.pod, {.protection = protection_, .loss = loss});
    cluster.RollBack(before);
    return eviction;
  }

  PreemptionInput& input_;
  absl::FunctionRef<const Protection*(const Pod&)> protection_;
  std::optional<Vacancies> vacancies_;
  std::size_t compared_ = 0;
  PreemptionPlan plan_;
};

}  // namespace

PreemptionPlan PlanPreemption(PreemptionInput input,
                              absl::FunctionRef<const Protection*(const Pod&)> protection) {
  return PreemptionPlanner(input, protection).Plan();
}

}  // namespace gpuslice
