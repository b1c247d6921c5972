#pragma once

#include "simgpu/driver/models.h"
#include "simgpu/spec.h"

// What the two stand-in libraries have in common.
namespace gpuslice::simgpu {

struct Device {
  SimulatedCard card;
  std::string uuid;
  std::size_t position = 0;  // In GPUSLICE_SIM_CARDS.
};

const char* VariableOr(const char* name, const char* otherwise);
long NumberOr(const char* name, long otherwise);

// The cards that a container runtime would have given this process. Empty if none can be read.
std::vector<Device> FindDevices();

// Those that a list of indexes or UUIDs names, in its order. As in CUDA, an unknown entry ends the list.
std::vector<Device> Select(const std::vector<Device>& devices, std::string_view list);

}  // namespace gpuslice::simgpu
