#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "simgpu/driver/machine.h"

// The faults that a test appends to the file that GPUSLICE_SIM_FAULTS names. docs/contributing/testing.md
// lists them.
namespace gpuslice::simgpu {

// One line, such as "0 xid 79".
struct Fault {
  std::size_t card = 0;
  std::string word;
  std::uint64_t number = 0;
  std::uint32_t gpu_instance = UINT32_MAX;  // As in "0 xid 61 gi=3". Else it is the whole card's.
};

std::vector<Fault> ReadFaults();

// What the faults so far add up to.
struct Condition {
  Quirk quirk = Quirk::kNone;
  std::uint64_t recovery_action = 0;  // As NVML numbers them.
  bool has_failed_to_remap = false;
};

Condition ConditionOf(const Device& device);

}  // namespace gpuslice::simgpu
