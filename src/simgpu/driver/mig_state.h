#pragma once

#include <functional>

#include "simgpu/driver/machine.h"

// The GPU instances that exist. They are those of GPUSLICE_SIM_CARDS until one is created or destroyed, and
// from then on those in a file beside the state file, which docs/reference/simulated-cards.md describes.
// Removing that file stands for a reboot.
namespace gpuslice::simgpu {

std::vector<GpuInstance> InstancesOn(const Device& card);

// No other process changes any card's meanwhile. Returns false if the result cannot be stored.
bool ChangeInstances(const Device& card, const std::function<void(std::vector<GpuInstance>&)>& change);

}  // namespace gpuslice::simgpu
