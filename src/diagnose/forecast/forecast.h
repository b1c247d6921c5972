#pragma once

#include "diagnose/explain/explanation.h"

namespace gpuslice::diagnose {

// The states of a manifest's explanation.
inline constexpr const char* kFitsState = "Fits";
inline constexpr const char* kDoesNotFitState = "DoesNotFit";  // Or the API server would refuse it.
inline constexpr const char* kUnknownState = "Unknown";
inline constexpr const char* kUnreadableState = "Unreadable";

// What would become of the pods of these files' workloads, each beside those before it. It writes to the API
// server only by dry runs. `home` is the namespace of a manifest that names none. It fails if the files have
// no workload that can be read.
Result<std::vector<Explanation>> Forecast(const ClusterState& cluster, Reader& reader,
                                          const std::vector<std::string>& paths, const std::string& home);

}  // namespace gpuslice::diagnose
