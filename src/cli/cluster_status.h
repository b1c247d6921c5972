#pragma once

#include "diagnose/state/cluster_state.h"

// What status, top and dashboard add to the ledger's figures.
namespace gpuslice::cli {

// Asks the agents, for that long at most.
report::Status WithUse(const diagnose::ClusterState& cluster, kube::Client& client, report::Status status,
                       Duration patience);

// With the reasons that `explain` gives.
std::vector<report::Waiter> WaitersIn(const diagnose::ClusterState& cluster);

}  // namespace gpuslice::cli
