#pragma once

#include "cli/cluster.h"

namespace gpuslice::cli {

inline constexpr const char* kCordonDescription = "Closes a card to new pods. Those on it stay.";
inline constexpr const char* kUncordonDescription = "Opens a cordoned card again.";

struct CordonOptions {
  std::string node;
  std::vector<std::string> cards;
};

void AddCordonFlags(Flags& flags, CordonOptions& options);

int RunCordon(const ClusterChoice& cluster, const CordonOptions& options);
int RunUncordon(const ClusterChoice& cluster, const CordonOptions& options);

}  // namespace gpuslice::cli
