#pragma once

#include "dialect/fields.h"

namespace gpuslice {

// A label on a node or a namespace, and an annotation on a pod.
inline constexpr const char* kMemoryLimitKey = "gpuslice.io/memory-limit";

std::string ToString(Enforcement mode);
std::optional<Enforcement> ParseEnforcement(std::string_view text);

// Reads the annotations by which a pod chooses cards, a policy or its limit into `request`, whose containers
// are read. Ours, HAMi's and Volcano's all apply to a pod of any spelling. One that has no effect adds a
// warning.
void ReadOptions(const Json& pod, Request& request);

}  // namespace gpuslice
