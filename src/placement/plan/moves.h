#pragma once

#include "placement/plan/gang_start.h"
#include "placement/plan/room_finder.h"

// Defragmentation: which running pods to move, and where, so that a waiting pod or gang can start. It works
// on a snapshot, and evicts nobody.
namespace gpuslice {

inline constexpr std::size_t kMostMoves = 8;  // For one pod.

struct MoveRules {
  const Policy& policy;
  NodeRule may_run_on;
  ProtectionOf protection_of;
  std::int64_t now = 0;                           // In seconds of Unix time.
  std::size_t most_moves = kMostMoves;            // In all.
  bool moves_equals = true;                       // Else only the pods that preemption could evict are moved.
  std::optional<std::vector<std::string>> only;   // The UIDs of the only pods that may be moved.
  std::optional<std::vector<std::size_t>> nodes;  // The numbers of the only nodes that they may go to.
};

struct MovePlan {
  struct Step {
    std::vector<Move> moves;  // Each is possible once the ones before it have been made.
    Pod placed;
  };

  std::vector<Step> steps;     // One for each pod that starts. None if moves do not help, or are not needed.
  std::vector<Owner> leaving;  // The pods that end anyway, and whose room it counts on.
  // Where there are no steps: how many pods stay for each reason, on the nodes that could otherwise be used.
  std::map<Restraint, int> staying;
  bool needs_no_move = false;  // It fits once the pods that are ending have gone.

  [[nodiscard]] std::vector<Move> Moves() const;
};

// One pod is a gang of one. The plan has the fewest moves that it finds for each member in turn, and among
// those the least important pods. Then the policy chooses, and last the smaller pods. The members' nodes are
// taken to pass their rules.
MovePlan PlanMoves(const GangInput& input, const MoveRules& rules);

// Why the pod cannot be moved, as far as that follows from the pod and its node alone.
Restraint RestraintOn(const Allocation& allocation, const Node& node);

}  // namespace gpuslice
