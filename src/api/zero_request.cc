#include "api/zero_request.h"

namespace gpuslice {

std::optional<ZeroRequest> ZeroRequestOf(const Json& container) {
  const std::vector<GpuLimit> limits = GpuLimitsOf(container);
  if (limits.empty()) return std::nullopt;
  const auto is_zero_count = [](const GpuLimit& limit) {
    return limit.kind == GpuResource::Kind::kCount && limit.amount == 0;
  };
  const auto count = std::ranges::find_if(limits, is_zero_count);
  ZeroRequest request{.zero = count != limits.end() ? GpuResource(*count) : GpuResource(limits.front())};
  for (const GpuLimit& limit : limits) {
    if (limit.amount == 0) continue;
    const auto voids_it = [&](const GpuLimit& other) {
      return is_zero_count(other) &&
             (!limit.IsMemory() || other.spelling == limit.spelling || other.spelling == Spelling::kGpuslice);
    };
    if (limit.kind == GpuResource::Kind::kCount || std::ranges::none_of(limits, voids_it))
      return std::nullopt;
    request.void_amounts.emplace_back(limit.name);
  }
  return request;
}

}  // namespace gpuslice
