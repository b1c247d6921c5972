#pragma once

#include "cli/cluster.h"
#include "simulate/workload/workload.h"

namespace gpuslice::cli {

// With `with_nodes`, the cluster's nodes and the pods that run on them. With `with_pods`, its GPU pods as the
// pods to place: those that wait or, without the nodes, all of them.
Result<simulate::Workload> ReadLiveWorkload(const ClusterChoice& choice, bool with_nodes, bool with_pods);

}  // namespace gpuslice::cli
