#pragma once

#include <cstdint>

// The memory of cuMemCreate.
namespace gpuslice::limiter {

// For an array that has ended. Needs the Lock.
void UnmapArray(std::uint64_t array);

}  // namespace gpuslice::limiter
