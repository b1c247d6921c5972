#pragma once

#include "agent/devices/card_report.h"
#include "agent/devices/nvml_library.h"

// The questions that the agent asks NVML about a card. Any of them can block for good.
namespace gpuslice::agent {

// Empty if the card does not answer.
std::string UuidOf(const Library& nvml, nvmlDevice_t device);

// `figures` stays empty for a card that has none of its own.
nvmlReturn_t QueryMemory(const Library& nvml, nvmlDevice_t device,
                         std::optional<CardReport::Memory>& figures);

CardReport QueryCard(const Library& nvml, nvmlDevice_t device, int index);

}  // namespace gpuslice::agent
