#pragma once

#include "model/mig.h"
#include "simulation/objects.h"

// The driver's side of the on-demand cards, and the agent's record of their instances.
namespace gpuslice::simulation {

// The profiles of 1, 2 and 3 slices that a card of this size holds. Each starts at a multiple of its length.
Mig OnDemandMig(int gibibytes);

// The UUID of each instance that exists, by its InstanceId. No UUID is used twice in one boot.
const TextMap& InstancesOn(const std::string& card);

// As a reboot does. The instances that are created again get the UUIDs that they had.
void LoseInstances(const Gibibytes& cards);
void LoseInstancesAndRecords();

}  // namespace gpuslice::simulation
