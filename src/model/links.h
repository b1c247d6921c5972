#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpuslice {

// The closest PCIe device that two cards have in common, from the farthest to the nearest.
enum class PciePath : std::uint8_t { kUnknown, kSystem, kNode, kHostBridge, kSwitches, kSwitch, kBoard };

// What joins two cards of a node.
struct Link {
  std::uint8_t nvlinks = 0;  // Directly, or through NVSwitches.
  PciePath pcie = PciePath::kUnknown;

  friend auto operator<=>(const Link&, const Link&) = default;
};

// As nvidia-smi topo abbreviates it, such as "PIX". It is "?" for a path that is not known.
std::string ToString(PciePath path);

// "NV2/PIX", or the PCIe path alone.
std::string ToString(Link link);
// What it cannot read is not known.
Link ParseLink(std::string_view text);

}  // namespace gpuslice
