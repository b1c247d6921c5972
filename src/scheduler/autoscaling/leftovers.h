#pragma once

#include "kube/client.h"

namespace gpuslice::scheduler {

// Removes all that autoscaling has written: the placeholders, the guards on nodes, and its labels and
// annotations on pods. It goes on after a failure, and returns the last. It blocks.
Result<> RemoveAutoscalingLeftovers(kube::Client& client);

}  // namespace gpuslice::scheduler
