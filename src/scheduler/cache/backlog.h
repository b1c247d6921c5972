#pragma once

#include <map>
#include <ranges>

#include "base/clock.h"
#include "model/ledger.h"
#include "placement/fit/refusal.h"
#include "scheduler/cache/node_set.h"

namespace gpuslice::scheduler {

// What the waiting pods with one priority and one GPU request have in common. What planning learns of a node
// for one of them holds for all, until the node improves.
struct PodShape {
  std::int32_t priority = 0;
  Request request;            // Without its CPU and memory.
  NodeSet hopeless;           // No eviction makes room there.
  NodeSet blocked;            // Only one that is forbidden does.
  std::uint64_t changes = 1;  // It goes up whenever those two may have lost a node.
};

// A pod that we refused on every node.
struct RefusedPod {
  std::string uid;
  std::string ns;
  std::shared_ptr<PodShape> shape;
  Time first_refused;
  Time since;  // The last refusal.
  Refusal nearest;

  NodeSet offered;  // kube-scheduler would put it there, but for the cards.
  // kube-scheduler would evict there for its CPU or memory, but for the cards.
  NodeSet candidates;
  bool has_unknown_node = false;          // Among those, so any node that appears may be one of them.
  bool has_nodes_full_of_claims = false;  // They have been added to `offered`.

  QuotaUse least_use;
  bool has_met_quota = false;    // A quota ruled out some node, so more quota may let it start.
  bool is_over_quota = false;    // A quota rules out every node.
  bool is_due_for_scan = false;  // It may fit a node that has not improved.
  bool is_requeued = false;      // kube-scheduler has been asked to try it again, and has not yet.

  NodeSet passed_over;  // An eviction there would leave it short of quota, CPU or memory.
  bool is_known_blocked = false;
  std::uint64_t settled_at = 0;  // The shape's count of changes when no node was left to plan on.
  Time set_aside_until;          // No eviction is planned for it before then.

  // Where quotas matter, a plan holds only until the ledger changes. This is when, and for which count of
  // changes, it last failed.
  Time replan_at;
  std::uint64_t planned_for = 0;

  // The same for a plan of moves.
  Time plan_moves_at;
  std::uint64_t moves_planned_for = 0;

  Time keeps_until;  // Room may be kept for it until then, and not again before the next.
  Time keeps_again_at;

  [[nodiscard]] bool WaitsForGang() const { return nearest.reason.cause == Refusal::Cause::kGangWaits; }
  [[nodiscard]] bool MayUse(const NodeInfo& info) const {
    return has_unknown_node || offered.Has(info.number) || candidates.Has(info.number);
  }
};

// The refused pods, the most important first, and among equals the one that was first refused.
class Backlog {
 public:
  // The pod's entry. One that it already has keeps its place, and what is known of its preemption.
  RefusedPod& Put(const Pod& pod, Time now);
  void Remove(const std::string& uid);
  [[nodiscard]] RefusedPod* Find(const std::string& uid);

  [[nodiscard]] auto Pods() { return std::views::values(by_rank_); }
  [[nodiscard]] bool HasPodAbove(std::int32_t priority) const {
    return !by_rank_.empty() && by_rank_.begin()->second.shape->priority > priority;
  }

  [[nodiscard]] bool HasPodBelow(std::int32_t priority) const {
    return !by_rank_.empty() && by_rank_.rbegin()->second.shape->priority < priority;
  }
  [[nodiscard]] bool IsEmpty() const { return by_rank_.empty(); }
  [[nodiscard]] std::size_t Size() const { return by_rank_.size(); }

  void ForgetPlansOn(std::size_t node);
  void ForgetWhatIsBlocked();
  [[nodiscard]] bool IsSomeNodeBlocked() const;

  // Removes the pods that no longer wait, and those that the watch has not shown for a long time.
  void Sweep(const Ledger& ledger, Time now);

 private:
  using Rank = std::pair<std::int64_t, std::uint64_t>;
  std::shared_ptr<PodShape> ShapeOf(const Pod& pod);

  std::map<Rank, RefusedPod> by_rank_;
  absl::flat_hash_map<std::string, Rank> ranks_;  // By UID.
  std::multimap<std::pair<std::int32_t, Amount>, std::shared_ptr<PodShape>> shapes_;
  std::uint64_t arrivals_ = 0;
};

}  // namespace gpuslice::scheduler
