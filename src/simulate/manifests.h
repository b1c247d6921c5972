#pragma once

#include <functional>

#include "simulate/workload.h"

// Kubernetes objects, as people write them and as kubectl prints them.
namespace gpuslice::simulate {

Machine ReadMachine(const Json& node);

Result<> AddNodeManifests(const std::string& path, const std::string& text, Workload& workload);

struct Template {
  std::string kind;
  std::string name;
  std::string ns;
  const Json* pod = nullptr;  // Null for a kind that has containers, but whose pods cannot be foreseen.
  std::int64_t copies = 1;
};

// Each Pod, Deployment, Job and the like in a file. An error of `use` gets the file's and the object's name.
Result<> ForEachTemplate(const std::string& path, const std::string& text,
                         const std::function<Result<>(const Template&)>& use);

// Pods, and those that Deployments, Jobs and the like would make, as the webhook would leave them. Other
// kinds are passed over. Add the nodes first.
Result<> AddPodManifests(const std::string& path, const std::string& text, Workload& workload);

}  // namespace gpuslice::simulate
