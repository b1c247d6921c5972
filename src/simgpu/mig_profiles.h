#pragma once

#include <string>
#include <vector>

#include "model/bytes.h"

// The MIG profiles of simulated cards. IDs and placements are those of NVIDIA's MIG guide.
namespace gpuslice::simgpu {

struct Profile {
  unsigned kind = 0;  // NVML_GPU_INSTANCE_PROFILE_…, by which it is asked for.
  unsigned id = 0;    // By which all other calls name it.
  unsigned compute_slices = 0;
  unsigned memory_slices = 0;
  unsigned most = 0;  // Instances on one card.
  std::vector<unsigned> starts;
  std::string name;
  Bytes size;
};

// An A30 has four slices, and any other model seven for compute and eight for memory.
std::vector<Profile> ProfilesOf(const std::string& model, Bytes size);

struct GpuInstance {
  Profile profile;
  unsigned start = 0;
  bool has_compute_instance = true;
};

// Whether the card could have `added` beside these.
bool FitsBeside(const GpuInstance& added, const std::vector<GpuInstance>& instances);

}  // namespace gpuslice::simgpu
