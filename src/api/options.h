#pragma once

#include "api/fields/fields.h"

namespace gpuslice {

// Each is a label on a node or a namespace, and an annotation on a pod.
inline constexpr const char* kMemoryLimitKey = "gpuslice.io/memory-limit";
inline constexpr const char* kComputeLimitKey = "gpuslice.io/compute-limit";

inline constexpr const char* kCardPolicyKey = "gpuslice.io/card-policy";

std::string ToString(Enforcement mode);
std::optional<Enforcement> ParseEnforcement(std::string_view text);

// Reads the annotations by which a pod chooses cards, a policy or its limit into `request`, whose containers
// are read. Ours, HAMi's and Volcano's all apply to a pod of any spelling. A value that has no effect adds a
// warning.
void ReadOptions(const Json& pod, Request& request);

// The keys of those annotations.
const std::vector<std::string_view>& OptionAnnotations();

// A request keeps only its first few warnings.
void AddWarning(Request& request, std::string warning);

// `key` and `value` may be any text.
void WarnUnsupported(Request& request, std::string_view key, std::string_view value,
                     std::string_view supported);

}  // namespace gpuslice
