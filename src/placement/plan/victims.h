#pragma once

#include <absl/functional/function_ref.h>

#include <set>

#include "placement/fit/node_filter.h"
#include "placement/plan/victim_rules.h"

// Whom to evict so that a pod fits. Nothing here evicts.
namespace gpuslice {

// What a pod loses by an eviction, from least to most.
enum class Loss : std::uint8_t { kRestartsElsewhere, kWaitsForRoom, kNotRecreated };

// How bad a set of victims is. The members count in this order, and less is better.
struct Severity {
  std::int64_t highest_priority = std::numeric_limits<std::int64_t>::min();  // As VictimGroup::rank.
  std::int64_t seniority = std::numeric_limits<std::int64_t>::min();
  int not_recreated = 0;
  int waiting_for_room = 0;
  int count = 0;
  std::int64_t priorities = 0;
  Bytes memory;

  void Add(std::int64_t priority, Loss loss, Bytes booked);
  void Add(const VictimGroup& group, Loss loss, Bytes booked);
  friend auto operator<=>(const Severity&, const Severity&) = default;
};

struct Eviction {
  Pod placed;       // The pod, with the cards that it would get.
  Victims victims;  // None if it fits as soon as the pods that are ending have gone.
  Severity severity;
  bool has_host_room = true;         // Whether the node then has the CPU and memory for the pod too.
  std::vector<std::string> leaving;  // The UIDs of pods that end anyway, and whose quota it may count on.
};

// The mildest eviction that the rules allow and that it finds on one node. For a pod that lacks only
// memory on one card, it finds one if there is any and, where no budget interferes, none has less important
// victims, fewer that lose much, or fewer in all. The pod's own quota is the caller's business.
//
// The error has the protections that stand in the way. It is empty if no eviction would help.
std::expected<Eviction, std::set<Protection>> PlanEviction(const NodeInfo& info, const Pod& pod,
                                                           VictimRules& rules,
                                                           absl::FunctionRef<Loss(const Pod&)> loss_of);

}  // namespace gpuslice
