#pragma once

#include "model/bytes.h"

namespace gpuslice {

// A node's own CPU and memory, or some of them. kube-scheduler decides whether they suffice. We count them
// because a card is of no use on a node that has none left.
struct Host {
  static constexpr std::int64_t kMostMillicores = std::int64_t{1} << 40;  // Keeps sums from overflowing.

  std::int64_t millicores = 0;
  Bytes memory;

  friend Host operator+(Host a, Host b) {
    return {.millicores = std::min(a.millicores + b.millicores, kMostMillicores),
            .memory = a.memory + b.memory};
  }
  friend Host operator-(Host a, Host b) {
    return {.millicores = std::max<std::int64_t>(a.millicores - b.millicores, 0),
            .memory = a.memory - b.memory};
  }
  friend auto operator<=>(const Host&, const Host&) = default;
};

inline Host Larger(Host a, Host b) {
  return {.millicores = std::max(a.millicores, b.millicores), .memory = std::max(a.memory, b.memory)};
}

inline bool Covers(Host has, Host needs) {
  return needs.millicores <= has.millicores && needs.memory <= has.memory;
}

}  // namespace gpuslice
