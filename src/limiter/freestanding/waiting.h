#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>

// Time, in nanoseconds, and waits that work between processes too.
namespace gpuslice::share {

inline constexpr std::uint64_t kMicrosecond = 1000;
inline constexpr std::uint64_t kMillisecond = 1000 * kMicrosecond;
inline constexpr std::uint64_t kSecond = 1000 * kMillisecond;

inline std::uint64_t Now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (static_cast<std::uint64_t>(time.tv_sec) * kSecond) + static_cast<std::uint64_t>(time.tv_nsec);
}

// Sleeps while `word` is `seen`, for `most` at most. It may return early.
template <class Value>
void SleepWhile(const std::atomic<Value>& word, Value seen, std::uint64_t most) {
  static_assert(sizeof word == sizeof(std::uint32_t));
  const timespec length{.tv_sec = static_cast<time_t>(most / kSecond),
                        .tv_nsec = static_cast<long>(most % kSecond)};
  syscall(SYS_futex, &word, FUTEX_WAIT, static_cast<std::uint32_t>(seen), &length, nullptr, 0);
}

template <class Value>
void WakeAll(const std::atomic<Value>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace gpuslice::share
