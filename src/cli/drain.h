#pragma once

#include "cli/cordon.h"

namespace gpuslice::cli {

inline constexpr const char* kDrainDescription =
    "Cordons a card and evicts its pods, within their disruption budgets.";

struct DrainOptions {
  CordonOptions cordon;
  std::string timeout = "2m";
};

void AddDrainFlags(Flags& flags, DrainOptions& options);

int RunDrain(const ClusterChoice& cluster, const DrainOptions& options);

}  // namespace gpuslice::cli
