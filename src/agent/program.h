#pragma once

#include <chrono>

#include "base/threads.h"

namespace gpuslice::agent {

inline constexpr const char* kProgram = "gpuslice-agent";

// Far longer than the scheduler's, since every node has an agent, and Allocate lists afresh when in doubt.
// It varies, so that agents that lost the API server together do not go on calling it together.
inline std::chrono::seconds LongWatch() { return std::chrono::seconds(300 + (RandomSeed() % 300)); }

}  // namespace gpuslice::agent
