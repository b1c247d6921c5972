#include "placement/plan/gang_start.h"

#include <ranges>

namespace gpuslice {
namespace {

class GangPlanner {
 public:
  explicit GangPlanner(const GangInput& input)
      : input_(input), cluster_(input.cluster.Fork()), members_(LargestFirst(input)) {}

  GangPlan Place() && {
    AddReserved();
    PlaceMembers(nullptr);
    return std::move(plan_);
  }

  GangPlan Evict(ProtectionOf protection_of) && {
    std::vector<Owner> leaving = RemoveLeavingPods(cluster_, input_.evicted);
    const Pod& least = LeastImportantOf(input_);
    QuotaUse needs;
    for (const GangMember* member : members_ | std::views::take(input_.needed))
      needs += cluster_.LeastUseOf(member->owner.pod().request);
    std::optional<Allowance> allowance = cluster_.AllowanceOf(least);
    for (const Owner& other : input_.reserved) {
      if (allowance && other.ns() == least.ns)
        allowance->Charge(other.pod(), cluster_.LeastUseOf(other.pod().request));
    }
    VictimRules rules(cluster_, least, StandingOf(allowance, needs), protection_of);
    AddReserved();
    PlaceMembers(&rules);
    std::erase_if(leaving, [&](const Owner& other) {
      return (!allowance || other.ns() != least.ns) &&
             !std::ranges::contains(plan_.placed, other.pod().node, &Pod::node);
    });
    plan_.leaving = std::move(leaving);
    return std::move(plan_);
  }

 private:
  void AddReserved() {
    for (const Owner& owner : input_.reserved) cluster_.Add(owner, Allocation::State::kReserved);
  }

  void PlaceMembers(VictimRules* rules) {
    const GangMember* failed = nullptr;
    for (const GangMember* member : members_) {
      if (plan_.placed.size() == input_.needed) return;
      if (failed != nullptr && AreAlike(*failed, *member)) continue;
      std::optional<Pod> placed = PlaceInFreeRoom(*member);
      if (!placed && rules != nullptr) placed = PlaceByEvicting(*member, *rules);
      if (!placed) {
        failed = member;
        continue;
      }
      cluster_.Add(Owner(*placed), Allocation::State::kReserved);
      plan_.placed.push_back(std::move(*placed));
    }
  }

  [[nodiscard]] std::optional<Pod> PlaceInFreeRoom(const GangMember& member) const {
    const Pod& pod = member.owner.pod();
    NodeFilter filter(pod, TightestFit(), cluster_.AllowanceOf(pod));
    filter.TrustKubeScheduler();
    const NodeInfo* best = nullptr;
    double least = 0;
    for (const std::size_t number : member.nodes) {
      const NodeInfo* info = cluster_.NodeInfoNumbered(number);
      if (info == nullptr || !Covers(info->occupancy.free, pod.request.host)) continue;
      const std::optional<double> cost = filter.Cost(*info);
      if (!cost || (best != nullptr && *cost >= least) || filter.WhyNot(*info)) continue;
      best = info;
      least = *cost;
    }
    if (best == nullptr) return std::nullopt;
    auto fit = filter.Place(*best);
    return fit ? std::optional(PlacedOn(pod, best->node.name, std::move(fit->placement))) : std::nullopt;
  }

  std::optional<Pod> PlaceByEvicting(const GangMember& member, VictimRules& rules) {
    PreemptionTask task{.pod = member.owner.pod(),
                        .allowance = cluster_.AllowanceOf(member.owner.pod()),
                        .names_blockers = true};
    for (const std::size_t node : member.nodes) task.prospects.push_back({.node = node});
    PreemptionPlan plan = PlanPreemptionOn(cluster_, task, rules);
    plan_.blockers.merge(plan.blockers);
    if (!plan.eviction) return std::nullopt;
    for (const Victim& victim : plan.eviction->victims)
      cluster_.Remove(victim.pod().node, [&](const Allocation& it) { return it.owner == victim.owner; });
    rules.Take(plan.eviction->victims);
    plan_.victims.append_range(plan.eviction->victims);
    return std::move(plan.eviction->placed);
  }

  const GangInput& input_;
  Snapshot cluster_;
  std::vector<const GangMember*> members_;  // The largest first.
  GangPlan plan_;
};

}  // namespace

const Pod& LeastImportantOf(const GangInput& input) {
  return std::ranges::min_element(input.members, {}, [](const GangMember& it) { return it.owner.priority(); })
      ->owner.pod();
}

std::vector<const GangMember*> LargestFirst(const GangInput& input) {
  std::vector<const GangMember*> members;
  members.reserve(input.members.size());
  for (const GangMember& member : input.members) members.push_back(&member);
  std::ranges::stable_sort(members, std::greater(), [&](const GangMember* member) {
    return input.cluster.LeastUseOf(member->owner.pod().request)[QuotaResource::kMemory];
  });
  return members;
}

GangPlan PlaceGang(const GangInput& input) { return GangPlanner(input).Place(); }

GangPlan PlanEvictionsForGang(const GangInput& input, ProtectionOf protection_of) {
  return GangPlanner(input).Evict(protection_of);
}

}  // namespace gpuslice
