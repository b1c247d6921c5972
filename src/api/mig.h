#pragma once

#include <array>

#include "api/fields/fields.h"

// How a pod asks for MIG instances.
namespace gpuslice {

inline constexpr const char* kIsolationKey = "gpuslice.io/isolation";
// One profile for all the pod's GPU containers, or a list of CONTAINER=PROFILE.
inline constexpr const char* kMigProfileKey = "gpuslice.io/mig-profile";
inline constexpr std::array kMigAnnotations = {kIsolationKey, kMigProfileKey, "nvidia.com/vgpu-mode",
                                               "volcano.sh/vgpu-mode"};

// NVIDIA's resources under its mixed strategy, such as nvidia.com/mig-1g.10gb.
inline constexpr std::string_view kNvidiaMigPrefix = "nvidia.com/mig-";

// Reads those annotations into `request`, whose containers are read. A value that cannot be read is a flaw,
// and not only a warning, because the pod would otherwise run with no isolation.
void ReadIsolation(const Json& pod, Request& request);

}  // namespace gpuslice
