#include "placement/score/stranding.h"

#include <cmath>
#include <map>

#include "placement/score/downsample.h"

namespace gpuslice {
namespace {

struct Lane {
  double gpu_per_millicore = 0;
  double gpu_per_byte = 0;
  double weight = 0;
};

double GpuPer(double gpu_mebibytes, std::int64_t needed) {
  constexpr double kUnlimited = 1e12;
  return needed > 0 ? gpu_mebibytes / static_cast<double>(needed) : kUnlimited;
}

}  // namespace

Stranding::Stranding(std::span<const Appetite> appetites) {
  // Appetites within about a quarter of each other share a lane.
  const auto band = [](double ratio) { return std::lround(4 * std::log(ratio + 1e-30)); };
  std::map<std::pair<long, long>, Lane> sums;
  double total = 0;
  for (const Appetite& appetite : appetites) {
    const double per_millicore = GpuPer(appetite.gpu_mebibytes, appetite.host.millicores);
    const double per_byte = GpuPer(appetite.gpu_mebibytes, appetite.host.memory.count());
    Lane& sum = sums[{band(per_millicore), band(per_byte)}];
    sum.gpu_per_millicore += appetite.weight * per_millicore;
    sum.gpu_per_byte += appetite.weight * per_byte;
    sum.weight += appetite.weight;
    total += appetite.weight;
  }
  std::vector<Lane> lanes;
  for (const auto& [bands, sum] : sums) {
    if (sum.weight <= 0) continue;
    lanes.push_back({.gpu_per_millicore = sum.gpu_per_millicore / sum.weight,
                     .gpu_per_byte = sum.gpu_per_byte / sum.weight,
                     .weight = sum.weight / total});
  }
  lanes = Downsample(std::move(lanes), kLanes);
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    gpu_per_millicore_.at(i) = static_cast<float>(lanes[i].gpu_per_millicore);
    gpu_per_byte_.at(i) = static_cast<float>(lanes[i].gpu_per_byte);
    weights_.at(i) = static_cast<float>(lanes[i].weight);
  }
}

double Stranding::Of(double gpu_mebibytes, Host free) const {
  // With the 1, an appetite for no CPU is not limited by having none.
  const auto millicores = static_cast<float>(free.millicores + 1);
  const auto bytes = static_cast<float>(free.memory.count() + 1);
  const auto gpu = static_cast<float>(gpu_mebibytes);
  std::array<float, kLanes> left;
  for (std::size_t i = 0; i < kLanes; ++i) {
    const float by_cpu = millicores * gpu_per_millicore_[i];
    const float by_memory = bytes * gpu_per_byte_[i];
    const float unused = gpu - (by_cpu < by_memory ? by_cpu : by_memory);
    left[i] = weights_[i] * (unused + std::abs(unused)) / 2;
  }
  std::array<float, 4> sums{};
  for (std::size_t i = 0; i < kLanes; i += sums.size()) {
    for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += left[i + j];
  }
  return sums[0] + sums[1] + sums[2] + sums[3];
}

}  // namespace gpuslice
