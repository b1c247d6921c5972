#pragma once

namespace gpuslice::scheduler {

inline constexpr const char* kProgram = "gpuslice-scheduler";

}  // namespace gpuslice::scheduler
