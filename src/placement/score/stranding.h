#pragma once

#include <array>
#include <span>

#include "model/host.h"

namespace gpuslice {

// How much of a node's free GPU memory the coming pods could not use for lack of its CPU or memory.
class Stranding {
 public:
  struct Appetite {
    double gpu_mebibytes = 0;
    Host host;          // What it needs beside them.
    double weight = 0;  // Its part of the demand.
  };

  Stranding() = default;
  explicit Stranding(std::span<const Appetite> appetites);

  // The mean, over the appetites, of what would be left if the node were filled with that one alone.
  [[nodiscard]] double Of(double gpu_mebibytes, Host free) const;

 private:
  static constexpr std::size_t kLanes = 32;

  // One array for each figure, so that the compiler takes several lanes at once.
  std::array<float, kLanes> gpu_per_millicore_{};
  std::array<float, kLanes> gpu_per_byte_{};
  std::array<float, kLanes> weights_{};
};

}  // namespace gpuslice
