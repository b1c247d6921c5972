#pragma once

#include "cli/cluster.h"

namespace gpuslice::cli {

inline constexpr const char* kDashboardDescription =
    "Brings the status page to this machine's loopback, until Ctrl-C.";

struct DashboardOptions {
  int port = 0;
};

void AddDashboardFlags(Flags& flags, DashboardOptions& options);

// It has kubectl forward the page of a ready scheduler pod. Where there is none, or the user may not, it
// serves the page itself from what the API server shows.
int RunDashboard(const ClusterChoice& cluster, const DashboardOptions& options);

}  // namespace gpuslice::cli
