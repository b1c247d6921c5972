#pragma once

#include "dialect/fields.h"

namespace gpuslice {

// Reads the annotations by which a pod chooses cards or a policy into `request`, whose containers are read.
// Ours, HAMi's and Volcano's all apply to a pod of any spelling. One that has no effect adds a warning.
void ReadOptions(const Json& pod, Request& request);

}  // namespace gpuslice
