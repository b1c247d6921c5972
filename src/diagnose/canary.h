#pragma once

#include "diagnose/doctor.h"

namespace gpuslice::diagnose {

// A pod that asks for the least of a GPU and ends at once. An empty `image` is the chart's own, or else
// busybox.
Json CanaryPod(const Clinic& clinic, const std::string& image);

// Creates that pod, follows it to its end and removes it, also when SIGINT or SIGTERM comes. Those signals
// must be blocked.
Check SendCanary(const Clinic& clinic, const std::string& image, Duration patience);

}  // namespace gpuslice::diagnose
