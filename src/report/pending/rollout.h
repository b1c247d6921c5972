#pragma once

#include <span>

#include "model/snapshot.h"

namespace gpuslice::report {

// The change to a workload that lets its old pods end before its new ones start.
std::string HowToEndOldPodsFirst(bool is_daemon_set = false);

// For a pod of a rolling update that would fit one of these nodes but for its workload's old pods, which end
// only once it runs. The cause continues the sentence of what the pod lacks.
//
// The ledger keeps no ownerReferences, so the workload is told from the names that its controller gives pods.
std::optional<Advice> AdviceOnRollout(const Snapshot& cluster, const Pod& pod,
                                      std::span<const NodeInfo* const> nodes);

}  // namespace gpuslice::report
