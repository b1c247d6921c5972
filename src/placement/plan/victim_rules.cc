#include "placement/plan/victim_rules.h"

#include <ranges>

namespace gpuslice {
namespace {

// What these take off a priority puts it below every other.
constexpr std::int64_t kRankOfFirstToGo = -(std::int64_t{1} << 33);
constexpr std::int64_t kRankOfIdle = 4 * kRankOfFirstToGo;

bool CanBeEvicted(const Allocation& allocation) {
  const Pod& pod = allocation.owner.pod();
  return AsksForGpu(pod) && pod.owner != Controller::kKubelet;
}

std::string_view GangOf(const Allocation& allocation) {
  const Pod& pod = allocation.owner.pod();
  return pod.member ? std::string_view(pod.member->gang) : "";
}

bool ShareClaim(const Pod& a, const Pod& b) {
  return a.ns == b.ns && std::ranges::any_of(a.request.containers, [&](const ContainerRequest& it) {
           return it.IsClaim() &&
                  std::ranges::contains(b.request.containers, it.claim, &ContainerRequest::claim);
         });
}

// By namespace.
std::map<std::string, Allowance> BorrowersPast(double borrowed_ratio, const Snapshot& cluster) {
  std::map<std::string, Allowance> borrowers;
  for (const auto& [ns, quota] : cluster.quotas()) {
    if (!quota.Lends()) continue;
    Allowance allowance = cluster.AllowanceIn(ns).value_or(Allowance());
    if (allowance.BorrowedRatio() > borrowed_ratio) borrowers[ns] = std::move(allowance);
  }
  return borrowers;
}

}  // namespace

Standing StandingOf(const std::optional<Allowance>& allowance, const QuotaUse& needs) {
  if (!allowance) return {};
  return {.borrowed_ratio = allowance->BorrowedRatio(needs),
          .is_over_quota = allowance->Exceeded(needs) != nullptr};
}

bool MayEvict(const Pod& pod, const Allocation& allocation) {
  const Pod& other = allocation.owner.pod();
  // The replacement of a more important pod would take the room back before this pod could start.
  const bool would_return = other.priority > pod.priority && other.owner != Controller::kNone;
  return CanBeEvicted(allocation) && (other.priority < pod.priority || (allocation.is_idle && !would_return));
}

VictimRules::VictimRules(const Snapshot& cluster, const Pod& pod, Standing standing,
                         ProtectionOf protection_of)
    : cluster_(cluster), pod_(pod), standing_(standing), protection_of_(protection_of) {
  if (!standing.borrowed_ratio) return;
  borrowers_ = BorrowersPast(std::max(*standing.borrowed_ratio, 0.0), cluster);
  borrowers_.erase(pod.ns);
}

std::optional<VictimGroup> VictimRules::Judge(const Allocation& allocation, const Node& node) {
  const Pod& other = allocation.owner.pod();
  if (!MayGoAnyway(allocation) && !borrowers_.contains(other.ns)) return std::nullopt;
  const Members sharers = SharersOf(allocation, node);
  const auto is_of_its_gang = [&](const Member& it) { return GangOf(it.allocation) == GangOf(allocation); };
  if (!std::ranges::all_of(sharers, is_of_its_gang)) return std::nullopt;
  const std::span<const Member> members = other.member
                                              ? std::span<const Member>(MembersOf(other.member->gang))
                                              : std::span<const Member>(sharers);
  VictimGroup group;
  for (const auto& [its, use] : members) {
    // A promise or a mere booking cannot be evicted.
    if (its.state < Allocation::State::kBound || !CanBeEvicted(its)) return std::nullopt;
    group.pods.push_back({.owner = its.owner, .use = use});
    group.rank = std::max<std::int64_t>(group.rank, its.owner.priority());
    group.needs_surplus = group.needs_surplus || !MayGoAnyway(its);
  }
  const bool is_idle = std::ranges::all_of(members, [](const Member& it) { return it.allocation.is_idle; });
  const bool is_borrowed = !group.pods.empty() && IsBorrowed(group);
  if (group.pods.empty() || (group.needs_surplus && !is_borrowed)) return std::nullopt;
  Grounds grounds = Grounds::kPriority;
  if (is_idle && !group.needs_surplus) {
    grounds = Grounds::kIdle;
    group.rank = kRankOfIdle;
  } else if (is_borrowed || (standing_.is_over_quota && other.ns == pod_.ns)) {
    grounds = is_borrowed ? Grounds::kBorrowed : Grounds::kPriority;
    group.rank += kRankOfFirstToGo;
    for (const Victim& victim : group.pods)
      group.seniority = std::max(group.seniority, -victim.pod().created);
  }
  for (Victim& victim : group.pods) victim.grounds = grounds;
  return group;
}

void VictimRules::FindProtections(VictimGroup& group) const {
  for (Victim& victim : group.pods) victim.protection = protection_of_(victim.pod());
}

const std::vector<VictimGroup>& VictimRules::OwnVictims() {
  if (own_) return *own_;
  std::vector<VictimGroup>& own = own_.emplace();
  cluster_.ForEachNodeInfo([&](const NodeInfo& info) {
    for (const Allocation& allocation : info.allocations) {
      std::optional<VictimGroup> group =
          allocation.owner.ns() == pod_.ns ? Judge(allocation, info.node) : std::nullopt;
      if (group && group->pods.front().owner == allocation.owner)
        FindProtections(own.emplace_back(std::move(*group)));
    }
  });
  std::ranges::sort(own, {}, [](const VictimGroup& it) {
    return std::tuple(it.rank, it.seniority, std::string_view(it.pods.front().owner.uid()));
  });
  return own;
}

const Protection* VictimRules::ProtectionAgainst(const VictimGroup& group, VictimGroups all) const {
  for (const Victim& victim : group.pods) {
    if (victim.protection == nullptr) continue;
    const auto taken = taken_.find(victim.protection);
    std::int64_t count = taken != taken_.end() ? taken->second : 0;
    for (const VictimGroup* each : all)
      count += std::ranges::count(each->pods, victim.protection, &Victim::protection);
    if (count > victim.protection->evictions_allowed) return victim.protection;
  }
  return nullptr;
}

bool VictimRules::LeavesTooLittle(const VictimGroup& group, VictimGroups all) const {
  const std::string& ns = group.pods.front().owner.ns();
  if (!borrowers_.contains(ns)) return false;
  VictimGroup together;
  for (const VictimGroup* each : all) {
    if (each->pods.front().owner.ns() != ns) continue;
    together.pods.insert(together.pods.end(), each->pods.begin(), each->pods.end());
    together.needs_surplus = together.needs_surplus || each->needs_surplus;
  }
  return together.needs_surplus && !IsBorrowed(together);
}

void VictimRules::Take(const Victims& victims) {
  for (const Victim& victim : victims) {
    ++taken_[victim.protection];
    if (const auto its = borrowers_.find(victim.owner.ns()); its != borrowers_.end())
      its->second.Refund(victim.pod(), victim.use);
  }
  own_.reset();
}

VictimRules::Member VictimRules::MemberOf(const Allocation& allocation, const Node& node) const {
  return {
      .allocation = allocation,
      .use = cluster_.quotas().contains(allocation.owner.ns()) ? QuotaUseOf(allocation, node) : QuotaUse()};
}

// A claim's cards are free only when the last of its pods has gone.
VictimRules::Members VictimRules::SharersOf(const Allocation& allocation, const Node& node) const {
  if (!HasClaimForGpu(allocation.owner.pod())) return {MemberOf(allocation, node)};
  const std::vector<Allocation>& here = cluster_.FindNodeInfo(node.name)->allocations;
  std::vector<Owner> linked = {allocation.owner};
  for (std::size_t next = 0; next < linked.size(); ++next) {
    for (const Allocation& other : here) {
      if (!other.owner.pod().is_ending && ShareClaim(linked[next].pod(), other.owner.pod()) &&
          !std::ranges::contains(linked, other.owner))
        linked.push_back(other.owner);
    }
  }
  Members sharers;
  for (const Allocation& other : here) {
    if (std::ranges::contains(linked, other.owner)) sharers.push_back(MemberOf(other, node));
  }
  return sharers;
}

// None for the waiting pod's own gang.
const std::vector<VictimRules::Member>& VictimRules::MembersOf(const std::string& gang) {
  if (gangs_) return (*gangs_)[gang];
  auto& gangs = gangs_.emplace();
  cluster_.ForEachNodeInfo([&](const NodeInfo& info) {
    for (const Allocation& allocation : info.allocations) {
      const Pod& pod = allocation.owner.pod();
      if (pod.member && AsksForGpu(pod) && !pod.is_ending)
        gangs[pod.member->gang].push_back(MemberOf(allocation, info.node));
    }
  });
  if (pod_.member) gangs.erase(pod_.member->gang);
  return gangs[gang];
}

bool VictimRules::MayGoAnyway(const Allocation& allocation) const {
  if (!MayEvict(pod_, allocation)) return false;
  if (allocation.owner.ns() == pod_.ns || standing_.borrowed_ratio <= 0) return true;
  // The replacement of an idle pod that is within its quota would reclaim the room.
  return allocation.is_idle && allocation.owner.pod().owner == Controller::kNone;
}

// Each pod must count in a limit that is still reached without them all.
bool VictimRules::IsBorrowed(const VictimGroup& group) const {
  const auto found = borrowers_.find(group.pods.front().owner.ns());
  if (found == borrowers_.end()) return false;
  Allowance left = found->second;
  for (const Victim& victim : group.pods) left.Refund(victim.pod(), victim.use);
  return std::ranges::all_of(group.pods, [&](const Victim& victim) {
    Allowance covering = left;
    std::erase_if(covering.entries, [&](const Allowance::Entry& it) {
      return !it.limit.Covers(victim.pod().priority_class.view()) || victim.use[it.limit.resource] == 0;
    });
    return covering.BorrowedRatio() >= std::max(standing_.borrowed_ratio.value_or(0), 0.0);
  });
}

std::vector<std::size_t> NodesWithBorrowedPods(const Snapshot& cluster) {
  const std::map<std::string, Allowance> borrowers = BorrowersPast(0, cluster);
  std::vector<std::size_t> nodes;
  cluster.ForEachNodeInfo([&](const NodeInfo& info) {
    const auto is_borrowed = [&](const Allocation& it) {
      const auto found = borrowers.find(it.owner.ns());
      return found != borrowers.end() && CanBeEvicted(it) &&
             found->second.BorrowedRatio(QuotaUse() -= QuotaUseOf(it, info.node)) >= 0;
    };
    if (std::ranges::any_of(info.allocations, is_borrowed)) nodes.push_back(info.number);
  });
  return nodes;
}

std::vector<Owner> RemoveLeavingPods(Snapshot& fork, const std::set<std::string>& uids) {
  const auto leaves = [&](const Allocation& it) {
    return it.owner.pod().is_ending || uids.contains(it.owner.uid());
  };
  std::vector<Owner> leaving;
  fork.ForEachNodeInfo([&](const NodeInfo& info) {
    if (uids.empty() && !info.has_ending_pods) return;
    for (const Allocation& allocation : info.allocations) {
      if (leaves(allocation)) leaving.push_back(allocation.owner);
    }
  });
  for (const Owner& owner : leaving) fork.Remove(owner.pod().node, leaves);
  return leaving;
}

}  // namespace gpuslice
