#pragma once

#include <algorithm>

#include "base/clock.h"

namespace gpuslice::scheduler {

// How long to wait before repeating a plan over the whole cluster that began at `began` and found nothing. If
// each of the `waiting` pods or gangs waits as long, their plans take a twentieth of a core together.
inline Duration ReplanInterval(Time began, std::size_t waiting, Duration longest) {
  const auto in_turn =
      std::chrono::ceil<Duration>((Clock::now() - began) * static_cast<std::int64_t>(20 * waiting));
  return std::clamp<Duration>(in_turn, std::chrono::seconds(1), longest);
}

inline constexpr Duration kLongestWaitForEvictionPlan = std::chrono::minutes(5);

}  // namespace gpuslice::scheduler
