#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>

namespace gpuslice {

// Cards and requests are measured in this many steps of a card, both rounded down, so that whatever fits in
// bytes also fits in steps.
inline constexpr std::size_t kSteps = 1000;

inline std::size_t StepsIn(double part_of_card) {
  constexpr double kRoundingError = 1e-6;
  return static_cast<std::size_t>(
      static_cast<int>((std::clamp(part_of_card, 0.0, 1.0) * kSteps) + kRoundingError));
}

// What a card is worth, from 0 to 1, by the steps that it has free.
using CardWorth = std::array<float, kSteps + 1>;

// `demand` has how often each size is asked for, in steps, and is not empty.
//
// Packing that demand into the fewest cards is a linear programme, whose dual gives each size a price: high
// for one that leaves a gap which nothing fills, and nil for one that fits gaps which are plenty. Free room
// is worth the best set of prices that it can still take. So a gap that only a rare size fits is worth
// little, however well it fits.
CardWorth WorthUnder(const std::map<std::size_t, double>& demand);

}  // namespace gpuslice
