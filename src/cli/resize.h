#pragma once

#include "cli/pod_query.h"

namespace gpuslice::cli {

inline constexpr const char* kResizeDescription = "Changes a running container's share, with no restart.";

struct ResizeOptions {
  PodQuery pod;
  std::string container;
  std::string memory;
  std::string compute;
  int timeout_seconds = 30;
};

void AddResizeFlags(Flags& flags, ResizeOptions& options);
int RunResize(const ClusterChoice& cluster, const ResizeOptions& options);

}  // namespace gpuslice::cli
