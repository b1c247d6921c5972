#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace gpuslice {

// In seconds, up to ten years. It reads "1h30m", "90 min" and "1.5d". A number other than 0 needs its unit.
std::optional<std::int64_t> ParseTypedDuration(std::string_view text);

}  // namespace gpuslice
