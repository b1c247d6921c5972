#pragma once

#include "simulate/workload.h"

// Kubernetes objects, as people write them and as kubectl prints them.
namespace gpuslice::simulate {

Machine ReadMachine(const Json& node);

Result<> AddNodeManifests(const std::string& path, const std::string& text, Workload& workload);

// Pods, and those that Deployments, Jobs and the like would make, as the webhook would leave them. Other
// kinds are passed over. Add the nodes first.
Result<> AddPodManifests(const std::string& path, const std::string& text, Workload& workload);

}  // namespace gpuslice::simulate
