#pragma once

namespace gpuslice {

// The programs' names, as their events and their help give them.
inline constexpr const char* kAgentProgram = "gpuslice-agent";
inline constexpr const char* kSchedulerProgram = "gpuslice-scheduler";

}  // namespace gpuslice
