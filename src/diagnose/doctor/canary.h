#pragma once

#include "diagnose/doctor/doctor.h"

namespace gpuslice::diagnose {

struct CanaryOptions {
  std::string image;          // Empty: the agent's, or else busybox.
  std::string runtime_class;  // Empty: the one that GPU pods get from the chart.
};

// A pod that asks for the least of a GPU and ends at once. From gpuslice's own image, it first checks its
// cards and its memory limit.
Json CanaryPod(const DoctorContext& context, const CanaryOptions& options = {});

// Creates that pod, follows it to its end and removes it, also when SIGINT or SIGTERM comes. Those signals
// must be blocked.
Check SendCanary(const DoctorContext& context, const CanaryOptions& options, Duration patience);

}  // namespace gpuslice::diagnose
