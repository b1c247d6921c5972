#pragma once

#include "cli/cluster.h"
#include "cli/output.h"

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

}  // namespace gpuslice::cli
