#pragma once

#include <deque>
#include <set>
#include <string>

#include "base/clock.h"
#include "model/bytes.h"

// What the agent concludes about one card from its readings. No I/O happens here, and it is told the time.
namespace gpuslice::agent {

// Xids that a program causes, and that say nothing against the card. They are those of NVIDIA's own plugin.
inline std::set<std::uint64_t> ApplicationXids() { return {13, 31, 43, 45, 68, 109}; }

// A card returns to service after a probation without a fault. One that fails again soon after it has
// returned serves twice the last.
class CardHealth {
 public:
  explicit CardHealth(Duration first_probation) : first_(first_probation), probation_(first_probation) {}

  // These two return whether that took the card out of service, or brought it back.
  bool Fail(const std::string& why, Time now);
  bool Pass(Time now);

  [[nodiscard]] const std::string& fault() const { return fault_; }
  [[nodiscard]] Duration probation() const { return probation_; }

 private:
  Duration first_;
  Duration probation_;
  std::string fault_;
  Time last_fault_;
  Time forgiven_at_;
};

// The memory that processes other than our pods' hold. NVML and the pods' counts are not read at one instant,
// so only what every recent reading shows is believed. It moves in steps, since each is written to the node.
class ForeignMemory {
 public:
  static constexpr Bytes kStep = MiB(256);

  Bytes Take(Bytes used, Bytes used_by_pods);

 private:
  std::deque<Bytes> recent_;
  Bytes believed_;
};

}  // namespace gpuslice::agent
