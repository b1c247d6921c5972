#pragma once

#include <algorithm>

#include "base/clock.h"

namespace gpuslice {

// Allows `burst` acts at once, and then one each `interval`.
class RateLimit {
 public:
  RateLimit(int burst, Duration interval) : interval_(interval), credit_(interval * (burst - 1)) {}

  bool Allows(Time now) {
    if (paid_until_ > now + credit_) return false;
    paid_until_ = std::max(paid_until_, now) + interval_;
    return true;
  }

 private:
  Duration interval_;
  Duration credit_;
  Time paid_until_;
};

}  // namespace gpuslice
