#pragma once

#include "cli/cluster.h"
#include "cli/output.h"

namespace gpuslice::cli {

inline constexpr const char* kTopDescription =
    "Lists pods or namespaces with what they have booked and what they use.";

struct TopOptions {
  std::string kind = "pods";
  std::string sort_by = "name";
  bool watches = false;
  Output output;
};

void AddTopFlags(Flags& flags, TopOptions& options);

int RunTop(const ClusterChoice& choice, const TopOptions& options);

}  // namespace gpuslice::cli
