#pragma once

#include <algorithm>

#include "placement/plan/moves.h"

namespace gpuslice {

// Limits how many pods are moved. It starts full, and its owner refills it at some rate. While it is low,
// what is left is saved for the plans that start the most GPU memory for each move.
class MoveBudget {
 public:
  static constexpr double kFull = 16;

  void Refill(double moves) { left_ = std::min(left_ + moves, kFull); }
  void Spend(std::size_t moves) { left_ -= static_cast<double>(moves); }

  // For these waiting pods together.
  [[nodiscard]] std::size_t MostMovesFor(std::span<const Pod> pods, const Snapshot& cluster) const;

 private:
  double left_ = kFull;
};

}  // namespace gpuslice
