#pragma once

#include <absl/functional/function_ref.h>

#include <set>

#include "placement/fit/node_filter.h"

// Whom to evict so that a pod fits. Nothing here evicts.
namespace gpuslice {

// What a pod loses by an eviction, from least to most.
enum class Loss : std::uint8_t { kRestartsElsewhere, kWaitsForRoom, kNotRecreated };

// How bad a set of victims is. The members count in this order, and less is better.
struct Severity {
  std::int64_t highest_priority = std::numeric_limits<std::int64_t>::min();
  int not_recreated = 0;
  int waiting_for_room = 0;
  int count = 0;
  std::int64_t priorities = 0;
  Bytes memory;

  void Add(std::int32_t priority, Loss loss, Bytes booked);
  friend auto operator<=>(const Severity&, const Severity&) = default;
};

// What limits the eviction of some pods: a PodDisruptionBudget, or an admission rule.
struct Protection {
  bool is_budget = true;
  std::string name;  // For a person.
  std::int64_t evictions_allowed = 0;
  // Each as NAMESPACE/NAME, or as NAMESPACE/* if the API server has not said which.
  std::vector<std::string> budgets;

  friend auto operator<=>(const Protection&, const Protection&) = default;
};

struct VictimFacts {
  // Null for a pod that may go in any case. The pods of one budget get the same pointer.
  absl::FunctionRef<const Protection*(const Pod&)> protection;
  absl::FunctionRef<Loss(const Pod&)> loss;
};

struct Eviction {
  Pod placed;                  // The pod, with the cards that it would get.
  std::vector<Pod> victims;    // None if it fits as soon as the pods that are ending have gone.
  std::set<std::string> idle;  // The UIDs of the victims that are.
  Severity severity;
  bool has_host_room = true;  // Whether the node then has the CPU and memory for the pod too.
};

// The mildest eviction of idle and lower-priority pods that it finds on one node. For a pod that lacks only
// memory on one card, it finds one if there is any and, where no budget interferes, none has less important
// victims, fewer that lose much, or fewer in all. Quotas are the caller's business.
//
// The error has the protections that stand in the way. It is empty if no eviction would help.
std::expected<Eviction, std::set<Protection>> PlanEviction(const NodeInfo& info, const Pod& pod,
                                                           const VictimFacts& facts);

// Whether evicting the allocation's pod is open to `pod` at all, and would free its cards.
bool MayEvict(const Pod& pod, const Allocation& allocation);

}  // namespace gpuslice
