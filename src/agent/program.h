#pragma once

#include <chrono>

namespace gpuslice::agent {

inline constexpr const char* kProgram = "gpuslice-agent";

// Longer than the scheduler's, since every node has an agent, and Allocate lists afresh when in doubt.
inline constexpr std::chrono::seconds kWatchLength(30);

}  // namespace gpuslice::agent
