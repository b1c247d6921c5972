#pragma once

#include "diagnose/explain/explanation.h"

// What became of a pod that has a node.
namespace gpuslice::diagnose {

Explanation ExplainBound(const ClusterState& cluster, Reader& reader, const Json& pod);

}  // namespace gpuslice::diagnose
