#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/bytes.h"

namespace gpuslice {

// The memory that a container asks for on each of its cards.
struct Amount {
  enum class Kind : std::uint8_t { kBytes, kUnits, kPercent };

  Kind kind = Kind::kPercent;
  std::int64_t value = 100;
};

Bytes Resolve(Amount amount, Bytes card_size, MemoryUnit unit);

enum class Role : std::uint8_t { kInit, kSidecar, kApp };

enum class Spelling : std::uint8_t { kGpuslice, kGpushare };

struct ContainerRequest {
  std::string name;
  Role role = Role::kApp;
  Spelling spelling = Spelling::kGpuslice;
  std::size_t cards = 1;  // Distinct ones.
  Amount memory;
  std::int64_t compute = 0;  // Percent of each card.
  bool together = false;     // All such containers of a pod get the same cards, and ask for as many.
  // How many of each resource it asks the kubelet for, of those that make the kubelet call Allocate.
  std::map<std::string, std::int64_t> devices;
  bool overrides_visible_devices = false;  // Its spec sets NVIDIA_VISIBLE_DEVICES.
};

struct Request {
  // Those that ask for a GPU, in the order that the kubelet serves and starts them.
  std::vector<ContainerRequest> containers;
  // Why the pod can run nowhere, and how to mend it. The amounts of such a pod are read on the large side,
  // in case it runs all the same.
  std::string flaw;
};

// What is booked on one card.
struct Load {
  Bytes memory;
  std::int64_t compute = 0;

  friend Load operator+(Load a, Load b) {
    return {.memory = a.memory + b.memory, .compute = a.compute + b.compute};
  }
  friend auto operator<=>(const Load&, const Load&) = default;
};

// What the containers at these ascending positions in `request` book on one card at their peak: the larger of
// the app containers with all sidecars, and each init container with the sidecars that start before it.
Load PeakLoad(const Request& request, const std::vector<std::size_t>& containers, Bytes card_size,
              MemoryUnit unit);

}  // namespace gpuslice
