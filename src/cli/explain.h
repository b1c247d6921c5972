#pragma once

#include "cli/cluster.h"
#include "cli/output.h"
#include "cli/pod_query.h"

namespace gpuslice::cli {

inline constexpr const char* kExplainDescription =
    "Says why a pod waits or failed, where it runs, or whether a manifest would fit.";

struct ExplainOptions {
  PodQuery pods;
  std::vector<std::string> files;
  bool watches = false;
  Output output;
};

void AddExplainFlags(Flags& flags, ExplainOptions& options);

// The exit status is 0 whenever it has an answer, whatever that is.
int RunExplain(const ClusterChoice& choice, const ExplainOptions& options);

}  // namespace gpuslice::cli
