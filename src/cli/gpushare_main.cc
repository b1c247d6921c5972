#include "cli/inspect.h"

int main(int argc, char** argv) {
  namespace cli = gpuslice::cli;
  cli::ClusterChoice cluster;
  cli::InspectOptions options;
  gpuslice::Flags flags("kubectl-inspect-gpushare", cli::kInspectDescription);
  cli::AddClusterFlags(flags, cluster);
  cli::AddInspectFlags(flags, options);
  if (const auto status = flags.Parse(argc, argv)) return *status;
  return cli::RunInspect(cluster, options);
}
