#pragma once

#include <absl/functional/function_ref.h>

#include <set>

#include "model/snapshot.h"

// Which pods may be evicted for a waiting one, and which go first.
namespace gpuslice {

// What limits the eviction of some pods: a PodDisruptionBudget, or an admission rule.
struct Protection {
  bool is_budget = true;
  std::string name;  // For a person.
  std::int64_t evictions_allowed = 0;
  // Each as NAMESPACE/NAME, or as NAMESPACE/* if the API server has not said which.
  std::vector<std::string> budgets;

  friend auto operator<=>(const Protection&, const Protection&) = default;
};

// Null for a pod that may go in any case. The pods of one budget get the same pointer.
using ProtectionOf = absl::FunctionRef<const Protection*(const Pod&)>;

enum class Grounds : std::uint8_t { kIdle, kBorrowed, kPriority };

struct Victim {
  Owner owner;
  Grounds grounds = Grounds::kPriority;
  QuotaUse use;                            // Only where its namespace has a quota.
  const Protection* protection = nullptr;  // It lasts only while the plan is made.

  [[nodiscard]] const Pod& pod() const { return owner.pod(); }
};
using Victims = std::vector<Victim>;

// One pod, all the GPU pods of a gang, or all that share a claim. They go together or not at all.
struct VictimGroup {
  absl::InlinedVector<Victim, 1> pods;
  // The lowest goes first. It is the priority, but lower than any for an idle or a borrowing pod.
  std::int64_t rank = std::numeric_limits<std::int64_t>::min();
  std::int64_t seniority =
      std::numeric_limits<std::int64_t>::min();  // Among borrowers, the newest has the least.
  bool needs_surplus = false;                    // Its borrowing is the only reason why it may go.
};
using VictimGroups = std::span<const VictimGroup* const>;

// How the waiting pod, or gang, stands to its quota.
struct Standing {
  // As Allowance::BorrowedRatio once it has started. None if no quota has it, so that it can reclaim nothing.
  std::optional<double> borrowed_ratio;
  bool is_over_quota = false;  // Pods of its own namespace must go in any case, so they go first.
};
Standing StandingOf(const std::optional<Allowance>& allowance, const QuotaUse& needs);

// Whether `pod` could evict the allocation's pod if neither had a quota or a gang.
bool MayEvict(const Pod& pod, const Allocation& allocation);

// A pod may evict idle pods and those of a lower priority, but only of its own namespace if it would borrow.
// It may also evict pods of a namespace that borrows, as long as that is left with its quota, and with as
// large a part on top as the pod's own namespace gets. So a victim's replacement can never evict the pod in
// turn.
class VictimRules {
 public:
  // All must outlive it. The quotas are read now, and the gangs when the first is met.
  VictimRules(const Snapshot& cluster, const Pod& pod, Standing standing, ProtectionOf protection_of);

  // None if it may not go. Protections are not looked up.
  std::optional<VictimGroup> Judge(const Allocation& allocation, const Node& node);
  void FindProtections(VictimGroup& group) const;
  // Those of the pod's own namespace, with their protections, in the order in which they go.
  const std::vector<VictimGroup>& OwnVictims();

  // These two are about one group of `all`, beside the victims that have been taken.
  [[nodiscard]] const Protection* ProtectionAgainst(const VictimGroup& group, VictimGroups all) const;
  [[nodiscard]] bool LeavesTooLittle(const VictimGroup& group, VictimGroups all) const;

  // For the next pod of a gang.
  void Take(const Victims& victims);

 private:
  struct Member {
    Allocation allocation;
    QuotaUse use;
  };

  using Members = absl::InlinedVector<Member, 1>;

  [[nodiscard]] Member MemberOf(const Allocation& allocation, const Node& node) const;
  [[nodiscard]] Members SharersOf(const Allocation& allocation, const Node& node) const;
  const std::vector<Member>& MembersOf(const std::string& gang);
  [[nodiscard]] bool MayGoAnyway(const Allocation& allocation) const;
  [[nodiscard]] bool IsBorrowed(const VictimGroup& group) const;

  const Snapshot& cluster_;
  const Pod& pod_;
  const Standing standing_;
  const ProtectionOf protection_of_;
  std::map<std::string, Allowance> borrowers_;  // By namespace.
  std::optional<std::map<std::string, std::vector<Member>>> gangs_;
  std::optional<std::vector<VictimGroup>> own_;
  std::map<const Protection*, std::int64_t> taken_;
};

// The numbers of the nodes with a pod whose namespace would still use all of a quota that lends without it.
// No other pod can be reclaimed.
std::vector<std::size_t> NodesWithBorrowedPods(const Snapshot& cluster);

// Takes the pods that are ending, and those with these UIDs, out of a fork. It returns them.
std::vector<Owner> RemoveLeavingPods(Snapshot& fork, const std::set<std::string>& uids);

}  // namespace gpuslice
