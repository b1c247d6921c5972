#pragma once

#include <map>
#include <string>

#include "model/bytes.h"

namespace gpuslice {

// What a container has of each of its cards.
struct Share {
  Bytes memory;
  std::int64_t compute = 0;  // Percent.

  Share& operator+=(Share more) {
    memory += more.memory;
    compute += more.compute;
    return *this;
  }
  friend auto operator<=>(const Share&, const Share&) = default;
};

inline Share Larger(Share a, Share b) {
  return {.memory = std::max(a.memory, b.memory), .compute = std::max(a.compute, b.compute)};
}

using Shares = std::map<std::string, Share>;  // By container name.

// How a running pod differs from its spec. Only its node's agent says so, so no edit of the pod frees room.
//
//   the agent asks --> the scheduler books that ask, on the pod --> the agent grants it, and the ask ends
//
// The agent grants only the ask that is open, and a grant ends it in the same record. So at every step the
// scheduler counts at least what the container may use.
struct Resize {
  Shares granted;           // A shrink shows here only once the container's use has fallen.
  Shares asked;             // No part of it is below what is granted.
  std::int64_t ask_id = 0;  // Never used twice. 0 while nothing is asked.

  friend auto operator<=>(const Resize&, const Resize&) = default;
};

}  // namespace gpuslice
