#pragma once

#include "simulation/store.h"

// What kube-scheduler and Kubernetes' controller do with ResourceClaims.
namespace gpuslice::simulation {

// The first cards of the node that the other claims leave room on. None if there are too few.
std::set<std::string> FirstFit(const Store& store, const ApiClaim& claim, const std::string& node);

// Whether the pod has no claim, or one that is or can be allocated on the node.
bool HasDevicesOn(const Store& store, const ApiPod& pod, const std::string& node);

// As kube-scheduler does before it binds. False if that is no longer possible.
bool AllocateAndReserve(Store& store, const ApiPod& pod, const std::string& node);

void Deallocate(ApiClaim& claim);

}  // namespace gpuslice::simulation
