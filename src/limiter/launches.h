#pragma once

#include "limiter/container.h"

namespace gpuslice::limiter {

// Makes a launch when the container's gate lets it. Call it without the Lock.
CUresult Launch(const Call& forward, CUstream stream);

// Call it before any context ends, without the Lock.
void BeforeContextEnds();

}  // namespace gpuslice::limiter
