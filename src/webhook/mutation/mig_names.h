#pragma once

#include "webhook/mutation/defaults.h"

namespace gpuslice::webhook {

// Replaces NVIDIA's resources for MIG devices, such as nvidia.com/mig-1g.10gb: 2, with that many of our cards
// and the annotation that names the profile. No kubelet need then offer a resource for each profile.
ChangedPod ReplaceMigNames(Json pod);

}  // namespace gpuslice::webhook
