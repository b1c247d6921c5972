#pragma once

#include "api/fields/fields.h"

// Our own spelling.
namespace gpuslice::native {

inline constexpr const char* kGpus = "gpuslice.io/gpus";
inline constexpr const char* kMemory = "gpuslice.io/memory";
inline constexpr const char* kCompute = "gpuslice.io/compute";

bool IsUsedBy(const Json& container);

// `other` is what the container asks for in another spelling. Beside it, kGpus only triggers Allocate.
ContainerReading ReadContainer(const Json& container, ContainerReading other);

// The variables, besides the cards' UUIDs, of a container on `cards`.
inline constexpr const char* kMemoryVariable = "GPUSLICE_MEMORY_BYTES";
TextMap Variables(const ContainerRequest& container, const std::vector<Card>& cards, Units units);

}  // namespace gpuslice::native
