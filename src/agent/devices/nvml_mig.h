#pragma once

#include "agent/devices/card_report.h"
#include "agent/devices/nvml_library.h"

// NVML's calls for a card in MIG mode. Any of them can block for good. None switches the mode.
namespace gpuslice::agent {

// One for each GPU instance that has a compute instance. Further compute instances share its memory, and are
// left out.
std::vector<CardReport::MigDevice> QueryMigDevices(const Library& nvml, nvmlDevice_t card);

// Those that the agent creates, from the smallest to the largest. Variants such as +me are left out: a card
// can have fewer of those than it has positions for.
std::vector<MigProfile> QueryMigProfiles(const Library& nvml, nvmlDevice_t card);

struct ExistingInstance {
  std::string profile;
  int start = 0;
  SliceMask slices = 0;
  std::optional<CardReport::MigDevice> device;  // None without a compute instance.
};

// Of every profile, and whoever created them.
Result<std::vector<ExistingInstance>> QueryInstances(const Library& nvml, nvmlDevice_t card);

// With one compute instance that fills it. After the error kFailed nothing is left behind; after any other,
// something may be.
Result<> CreateInstance(const Library& nvml, nvmlDevice_t card, const MigInstance& instance);

// One that does not exist is no error. The driver refuses one that a process uses.
Result<> DestroyInstance(const Library& nvml, nvmlDevice_t card, const MigInstance& instance);

}  // namespace gpuslice::agent
