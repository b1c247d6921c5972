#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"

// How simulated cards are joined.
namespace gpuslice::simgpu {

inline constexpr const char* kLinksVariable = "GPUSLICE_SIM_LINKS";

struct LinkLayout {
  enum class Kind : std::uint8_t {
    kNone,      // The driver tells nothing of links.
    kDgx1,      // The hybrid cube mesh of a DGX-1 with V100s.
    kNvswitch,  // Every card has all its links to switches.
    kPairs,     // Bridges join 0 and 1, 2 and 3, and so on.
  };

  Kind kind = Kind::kNone;
  std::size_t cards = 0;

  // With no switch between.
  [[nodiscard]] unsigned DirectNvlinks(std::size_t a, std::size_t b) const;
  [[nodiscard]] bool SharePcieSwitch(std::size_t a, std::size_t b) const {
    return kind != Kind::kPairs && a / 2 == b / 2;
  }
  // From four cards on there are two.
  [[nodiscard]] unsigned NumaNodeOf(std::size_t card) const {
    return cards < 4 || card < (cards + 3) / 4 * 2 ? 0 : 1;
  }
};

// "" is no layout.
Result<LinkLayout> ParseLinkLayout(std::string_view name, std::size_t cards);

}  // namespace gpuslice::simgpu
