#pragma once

// NVIDIA's headers with every version and per-thread twin of each call under its own name, so that the
// compiler checks each of our definitions against the real signature.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(bugprone-reserved-identifier): NVIDIA's name.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#pragma GCC visibility push(default)
#include <cuda.h>
#include <nvml.h>
#pragma GCC visibility pop
