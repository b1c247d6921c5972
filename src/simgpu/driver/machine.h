#pragma once

#include "simgpu/driver/models.h"
#include "simgpu/spec.h"

// What the two stand-in libraries have in common.
namespace gpuslice::simgpu {

struct Device {
  SimulatedCard card;
  std::string uuid;
  std::size_t physical = 0;  // Its position in GPUSLICE_SIM_CARDS, or its parent's.
  // Where its memory and time are counted. For a whole card it is the same.
  std::size_t position = 0;
  std::size_t first_mig_position = 0;  // That of its MIG device at slice 0.
  // These three are a MIG device's.
  std::optional<GpuInstance> instance;
  unsigned mig_index = 0;
  std::string parent_uuid;
};

const char* VariableOr(const char* name, const char* otherwise);
long NumberOr(const char* name, long otherwise);

// The cards that a container runtime would have given this process, or the parents of its MIG devices. Empty
// if none can be read.
std::vector<Device> FindDevices();

// Those of the card's that this process was given.
std::vector<Device> MigDevicesOf(const Device& card);

// What CUDA runs on: the MIG devices in place of their parents.
std::vector<Device> FindComputeDevices();

inline unsigned GpuInstanceId(const GpuInstance& instance) { return instance.start + 1; }

// Those that a list of indexes or UUIDs names, in its order. As in CUDA, an unknown entry ends the list.
std::vector<Device> Select(const std::vector<Device>& devices, std::string_view list);

}  // namespace gpuslice::simgpu
