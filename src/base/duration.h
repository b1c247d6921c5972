#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace gpuslice {

// It reads "1h30m", "90 min", "500ms" and "1.5d". A number other than 0 needs its unit, and days come first.
// A longer time than ten years is cut to that.
std::optional<Duration> ParseTimeout(std::string_view text);

// The same in seconds, for a time that is 0 or from one second to ten years.
std::optional<std::int64_t> ParseTypedDuration(std::string_view text);

std::string Rfc3339(std::int64_t unix_seconds);

}  // namespace gpuslice
