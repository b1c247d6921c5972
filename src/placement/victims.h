#pragma once

#include <set>

#include "placement/judge.h"

// Whom to evict so that a pod fits. Nothing here evicts.
namespace gpuslice {

struct Eviction {
  Pod placed;                // The pod, with the cards that it would get.
  std::vector<Pod> victims;  // None if it fits as soon as the pods that are ending have gone.
};

// The most important victim decides, then how many there are, then their priorities together.
bool IsMilder(const Eviction& a, const Eviction& b);

// The mildest eviction of lower-priority pods that it finds on one node. For a pod that lacks only memory on
// one card, no eviction has less important victims or, with as important ones, fewer. `reserved` is what is
// kept there for other pods that have evicted. Pods whose UIDs are in `spared` stay.
std::optional<Eviction> PlanEviction(const Ledger& ledger, const Account& account, const Pod& pod,
                                     const std::vector<const Pod*>& reserved,
                                     const std::set<std::string>& spared);

}  // namespace gpuslice
