#pragma once

#include "cli/cluster.h"

namespace gpuslice::cli {

inline constexpr const char* kSimulateDescription =
    "Shows how many of some pods fit on some nodes, with the scheduler's own placement. It changes nothing.";

struct SimulateOptions {
  std::vector<std::string> nodes;
  bool live = false;
  bool live_pods = false;
  std::vector<std::string> node_types;
  std::string minimize;
  bool defragment = false;
  std::vector<std::string> pods;
  std::vector<std::string> quotas;
  std::string borrowing = "on";
  std::vector<std::string> policies;
  bool departures = false;
  std::string arrivals = "file";
  std::string other_pods = "steered";
  int seed = 1;
  int runs = 1;
  std::string output = "table";
  std::string plot;
};

void AddSimulateFlags(Flags& flags, SimulateOptions& options);

// Prints the result on stdout, and progress and notes on stderr. It returns the exit status, which is 0 also
// when pods do not fit.
int RunSimulate(const ClusterChoice& cluster, const SimulateOptions& options);

}  // namespace gpuslice::cli
