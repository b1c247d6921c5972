#include "cli/inspect.h"

int main(int argc, char** argv) {
  namespace cli = gpuslice::cli;
  cli::ClusterChoice cluster;
  cli::InspectOptions options;
  gpuslice::Flags flags("kubectl-gpuslice", "Shows how a cluster's GPUs are shared.");
  cli::AddClusterFlags(flags, cluster);
  gpuslice::Flags inspect = flags.Command("inspect", cli::kInspectDescription);
  cli::AddInspectFlags(inspect, options);
  if (const auto status = flags.Parse(argc, argv)) return *status;
  return cli::RunInspect(cluster, options);
}
