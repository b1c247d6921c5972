#pragma once

#include "simulate/workload/workload.h"

// Tables with the columns of Alibaba's cluster-trace-gpu-v2023.
namespace gpuslice::simulate {

Result<> AddNodeTable(const std::string& path, std::string_view text, Workload& workload);
// The same columns and a price. A count is how many can be had.
Result<> AddNodeTypeTable(const std::string& path, std::string_view text, Workload& workload);

// Add the nodes first. With `timed`, each pod needs its times.
Result<> AddPodTable(const std::string& path, std::string_view text, bool timed, Workload& workload);

}  // namespace gpuslice::simulate
