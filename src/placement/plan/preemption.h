#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "placement/plan/victims.h"

// On which node to evict for a pod. It works on a snapshot, so it needs no lock. Nothing here evicts.
namespace gpuslice {

// A node that is worth a plan.
struct Prospect {
  std::size_t node = 0;       // Its number.
  bool is_candidate = false;  // kube-scheduler would evict there too, for the pod's CPU or memory.
  std::int32_t lowest_priority = std::numeric_limits<std::int32_t>::min();  // Of its victims, if it is known.
};

struct PreemptionTask {
  Pod pod;
  // By node, the reservations that count against the pod.
  std::map<std::size_t, std::vector<Owner>> reserved;
  std::optional<Allowance> allowance;
  std::vector<Prospect> prospects;  // Among equals, the first are tried first.
  // Whether to say what is in the way if no eviction is found, and nodes that are known to be blocked.
  bool names_blockers = false;
  std::vector<std::size_t> blocked;
};

struct PreemptionInput : PreemptionTask {
  Snapshot cluster;
  // Whether pods of other namespaces may go because those borrow, and pods of its own to free its quota. A
  // node's result then rests on the whole cluster.
  bool weighs_quotas = false;
  std::set<std::string> evicted;  // For that, the UIDs of earlier victims that may not show as ending yet.
};

struct PreemptionPlan {
  std::optional<Eviction> eviction;  // The mildest over a sample of the nodes.
  std::set<Protection> blockers;     // Where there is none because of these.

  // What was learnt of single nodes, by their numbers.
  std::vector<std::size_t> hopeless;                         // No eviction makes room.
  std::vector<std::size_t> blocked;                          // Only one that is forbidden does.
  std::vector<std::size_t> unblocked;                        // It was known to be blocked, and is not.
  std::vector<std::size_t> short_of_host;                    // The pod would still lack CPU or memory.
  std::vector<std::pair<std::size_t, QuotaUse>> over_quota;  // With what the pod would count as there.
};

PreemptionPlan PlanPreemption(PreemptionInput input, ProtectionOf protection_of);

// One step of a larger plan. It leaves the snapshot as it was.
PreemptionPlan PlanPreemptionOn(Snapshot& cluster, PreemptionTask& task, VictimRules& rules);

// As many blocked nodes as PlanPreemption looks at to name what is in the way.
inline constexpr std::size_t kMostBlockedNodesNamed = 20;

}  // namespace gpuslice
