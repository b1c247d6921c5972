#pragma once

#include "cli/cluster.h"
#include "cli/output.h"
#include "diagnose/state/cluster_state.h"

namespace gpuslice::cli {

inline constexpr const char* kStatusDescription =
    "Shows each card with its pods, what would still fit, and who waits.";

struct StatusOptions {
  std::string node;
  std::string selector;
  bool watches = false;
  Output output;
};

void AddStatusFlags(Flags& flags, StatusOptions& options);

int RunStatus(const ClusterChoice& choice, const StatusOptions& options);

// Asks the agents, for that long at most.
report::Status WithUse(const diagnose::ClusterState& cluster, kube::Client& client, report::Status status,
                       Duration patience);

// With the reasons that `explain` gives.
std::vector<report::Waiter> WaitersIn(const diagnose::ClusterState& cluster);

}  // namespace gpuslice::cli
