#pragma once

#include "agent/devices/nvml.h"
#include "api/canary_report.h"

namespace gpuslice::agent {

// Looks at the cards and the memory limit of the GPU container that this process runs in. It asks for memory
// past the share only where the limiter is loaded and enforces, so it takes none from the card's other pods.
CanaryReport CheckOwnContainer(const DiscoveryOptions& options);

}  // namespace gpuslice::agent
