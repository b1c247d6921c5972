#pragma once

#include <span>

#include "agent/devices/nvml_library.h"

// What NVML says of how cards are joined. What it does not tell is left unknown.
namespace gpuslice::agent {

// -1 unless exactly one is nearest to the card.
int QueryNumaNode(const Library& nvml, nvmlDevice_t device);

// A row for each device, with its links to the earlier ones. A null device has none.
std::vector<std::vector<Link>> QueryLinks(const Library& nvml, std::span<const nvmlDevice_t> devices);

}  // namespace gpuslice::agent
