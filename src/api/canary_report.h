#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the canary finds inside its container. It leaves this as its termination message, for `doctor` to
// judge.
namespace gpuslice {

struct CanaryReport {
  enum class Limit : std::uint8_t {
    kUntried,    // CUDA's library is missing, or lacks a function.
    kNotGiven,   // The container has no limits file.
    kObserved,   // Its limits file only counts.
    kNotLoaded,  // It has one, but the limiter is not in the process.
    kCudaFailed,
    kAllowed,  // It got more memory than its share.
    kRefused,
  };

  std::string nvml_error;            // Why NVML lists no card, or "".
  std::vector<std::string> uuids;    // Of the cards that NVML lists.
  std::vector<std::int64_t> minors;  // Each N of /dev/nvidiaN.
  Limit limit = Limit::kUntried;
  std::string limit_error;  // For kUntried and kCudaFailed.
};

std::string WriteCanaryReport(const CanaryReport& report);

// None for any other text.
std::optional<CanaryReport> ReadCanaryReport(std::string_view text);

}  // namespace gpuslice
