#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace gpuslice {

// An annotation on a pod, and an annotation or a label on a namespace.
inline constexpr const char* kIdleTimeoutKey = "gpuslice.io/idle-timeout";

// The seconds in "2h", "1h30m", "90 minutes" or "1.5d". "0", "never" and "off" give 0, which is no timeout.
// Any other bare number is ambiguous, and is not read.
std::optional<std::int64_t> ParseIdleTimeout(std::string_view text);

}  // namespace gpuslice
