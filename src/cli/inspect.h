#pragma once

#include "cli/cluster.h"

namespace gpuslice::cli {

inline constexpr const char* kInspectDescription =
    "Shows how much of each GPU is booked, in gpushare's tables.";

struct InspectOptions {
  bool details = false;
  std::string node;
};

void AddInspectFlags(Flags& flags, InspectOptions& options);

// Prints the tables on stdout and notes about them on stderr, and returns the exit status.
int RunInspect(const ClusterChoice& cluster, const InspectOptions& options);

}  // namespace gpuslice::cli
