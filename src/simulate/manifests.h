#pragma once

#include "simulate/workload/workload.h"

// The nodes and pods of manifests. An object that cannot be read is left out, and is among the mistakes.
namespace gpuslice::simulate {

Machine ReadMachine(const Json& node);

// To `machines`, which are the workload's nodes or its types of node.
Result<> AddNodeManifests(const std::string& path, const std::string& text, std::vector<Machine>& machines,
                          Workload& workload);

void AddPriorityClass(const Json& object, Workload& workload);

// A pod that exists, to be placed afresh.
Job JobLike(const Pod& pod);

// Pods, and those that Deployments, Jobs and the like would make, as the webhook would leave them.
// Add the nodes first.
Result<> AddPodManifests(const std::string& path, const std::string& text, Workload& workload);

// Other objects are passed over, so that one file can have a team's namespace, quota and pods.
Result<> AddQuotaManifests(const std::string& path, const std::string& text, Workload& workload);

}  // namespace gpuslice::simulate
