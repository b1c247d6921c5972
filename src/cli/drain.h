#pragma once

#include "cli/cordon.h"

namespace gpuslice::cli {

inline constexpr const char* kDrainDescription =
    "Cordons a card and evicts its pods, within their disruption budgets.";

struct DrainOptions {
  CordonOptions cordon;
  Duration timeout = std::chrono::minutes(2);
};

void AddDrainFlags(Flags& flags, DrainOptions& options);

int RunDrain(const ClusterChoice& cluster, const DrainOptions& options);

}  // namespace gpuslice::cli
