#pragma once

#include "cli/cluster.h"

namespace gpuslice::cli {

inline constexpr const char* kDefragmentDescription =
    "Shows which running pods to move so that a waiting pod can start, and moves them if you confirm.";

struct DefragmentOptions {
  std::string pod;
  bool is_confirmed = false;
  bool is_dry_run = false;
  Duration timeout = std::chrono::minutes(5);
};

void AddDefragmentFlags(Flags& flags, DefragmentOptions& options);

int RunDefragment(const ClusterChoice& cluster, const DefragmentOptions& options);

}  // namespace gpuslice::cli
