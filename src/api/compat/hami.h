#pragma once

#include "api/fields/fields.h"

// HAMi's spelling.
namespace gpuslice::hami {

inline constexpr const char* kCards = "nvidia.com/gpu";
inline constexpr const char* kMemory = "nvidia.com/gpumem";
inline constexpr const char* kPercentage = "nvidia.com/gpumem-percentage";
inline constexpr const char* kCores = "nvidia.com/gpucores";
inline constexpr const char* kPriority = "nvidia.com/priority";

// On pods.
inline constexpr const char* kAllocated = "hami.io/vgpu-devices-allocated";
inline constexpr const char* kNode = "hami.io/vgpu-node";

// A container's variable.
inline constexpr const char* kDisableControl = "CUDA_DISABLE_CONTROL";

// On nodes.
inline constexpr const char* kCordon = "hami.io/device-cordon";
inline constexpr const char* kRegister = "hami.io/node-nvidia-register";

ContainerReading ReadContainer(const Json& container);

void ReadPlacement(const Json& pod, const Request& request, Placement& placement);

// Whether HAMi's annotation shows more memory than a container's gpumem, as it does under a memoryFactor.
bool GaveMoreThanAsked(const Json& pod, const Request& request);

TextMap Annotations(const Request& request, const Placement& located, const Node& node);

TextMap Variables(const ContainerRequest& container, const std::vector<Card>& cards, Units units);

}  // namespace gpuslice::hami
