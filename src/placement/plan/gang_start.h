#pragma once

#include "placement/plan/preemption.h"

// Where a gang's pods go, and who must be evicted for them. It works on a snapshot, and books nothing.
namespace gpuslice {

struct GangMember {
  Owner owner;
  std::vector<std::size_t> nodes;  // The numbers of those on which it may run.
};

struct GangInput {
  Snapshot cluster;
  std::vector<GangMember> members;  // Of one namespace, and at least one.
  std::size_t needed = 0;           // How many of them must start.
  std::vector<Owner> reserved;      // The reservations that count against them.
  std::set<std::string> evicted;    // As PreemptionInput's.
};

struct GangPlan {
  std::vector<Pod> placed;  // Fewer than are needed if the gang does not fit.
  Victims victims;
  std::vector<Owner> leaving;     // The pods that end anyway, and whose room or quota it may count on.
  std::set<Protection> blockers;  // Where it does not fit because of these.
};

const Pod& LeastImportantOf(const GangInput& input);
std::vector<const GangMember*> LargestFirst(const GangInput& input);

// Whether one finds no room where the other finds none.
inline bool AreAlike(const GangMember& a, const GangMember& b) {
  return a.owner.pod().request == b.owner.pod().request && a.nodes == b.nodes;
}

// On the room that is free. It packs the largest members first, and does not try other orders.
GangPlan PlaceGang(const GangInput& input);

// Each member that finds no room gets the mildest eviction, as the gang's least important member could.
GangPlan PlanEvictionsForGang(const GangInput& input, ProtectionOf protection_of);

}  // namespace gpuslice
