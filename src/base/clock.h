#pragma once

#include <chrono>

namespace gpuslice {

using Time = std::chrono::steady_clock::time_point;
using Duration = std::chrono::milliseconds;

// The steady clock, behind a call that runtime.cc defines.
struct Clock {
  using duration = Time::duration;
  static Time now();
};

std::int64_t UnixNanoseconds();
inline std::int64_t UnixSeconds() { return UnixNanoseconds() / 1'000'000'000; }

}  // namespace gpuslice
