#pragma once

#include <string_view>

// What differs between models of card.
namespace gpuslice::simgpu {

struct Model {
  std::string_view name;
  int processors;
  int threads_per_processor;
  int cores_per_processor;
  int major;  // The compute capability.
  int minor;
  int context_mib;
};

// Takes a name such as "T4" or "NVIDIA A100-SXM4-80GB". A model that is not known behaves as an H200.
const Model& ModelNamed(std::string_view name);

}  // namespace gpuslice::simgpu
