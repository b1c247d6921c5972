#include "cli/inspect.h"
#include "cli/simulate.h"

int main(int argc, char** argv) {
  namespace cli = gpuslice::cli;
  cli::ClusterChoice cluster;
  cli::InspectOptions options;
  gpuslice::Flags flags("kubectl-gpuslice", "Shows how a cluster's GPUs are shared.");
  cli::AddClusterFlags(flags, cluster);
  gpuslice::Flags inspect = flags.Command("inspect", cli::kInspectDescription);
  cli::AddInspectFlags(inspect, options);
  cli::SimulateOptions simulation;
  gpuslice::Flags simulate = flags.Command("simulate", cli::kSimulateDescription);
  cli::AddSimulateFlags(simulate, simulation);
  if (const auto status = flags.Parse(argc, argv)) return *status;
  return simulate.WasChosen() ? cli::RunSimulate(cluster, simulation) : cli::RunInspect(cluster, options);
}
