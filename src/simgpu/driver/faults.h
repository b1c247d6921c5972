#pragma once

#include <cstdint>
#include <vector>

// The faults that a test appends to the file that GPUSLICE_SIM_FAULTS names, one a line: "CARD xid NUMBER",
// "CARD lost" or "CARD back".
namespace gpuslice::simgpu {

struct Fault {
  enum class Kind : std::uint8_t { kXid, kLost, kBack };

  std::size_t card = 0;
  Kind kind = Kind::kXid;
  std::uint64_t xid = 0;
};

std::vector<Fault> ReadFaults();

bool IsLost(std::size_t card);

}  // namespace gpuslice::simgpu
