#pragma once

#include "diagnose/explain/explanation.h"

namespace gpuslice::diagnose {

// What would become of the pods of these files' workloads, each beside those before it. It books them in
// the cluster state. `home` is the namespace of a manifest that names none.
Result<std::vector<Explanation>> Forecast(ClusterState& cluster, Reader& reader,
                                          const std::vector<std::string>& paths, const std::string& home);

}  // namespace gpuslice::diagnose
