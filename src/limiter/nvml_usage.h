#pragma once

#include "limiter/records.h"

// What NVML says that the container's processes really use.
namespace gpuslice::limiter {

struct Reading {
  static constexpr std::uint64_t kNotListed = UINT64_MAX;  // Also where there is no NVML.
  static constexpr std::uint64_t kFailed = UINT64_MAX - 1;

  std::uint64_t own = kNotListed;
  std::uint64_t others_hidden = 0;  // What the other processes use beyond their charge.
  bool was_shut_down = false;
};

share::Uuid UuidOf(nvmlDevice_t device);

// These need the Lock.
Reading ReadNvml(Card card);
// It gives the Lock up meanwhile.
void RestartNvml();
// For a thread that may have opened the driver.
void NoteThisThread();

}  // namespace gpuslice::limiter
