#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/bytes.h"
#include "simgpu/mig_profiles.h"

// The cards that the stand-in driver shows.
namespace gpuslice::simgpu {

inline constexpr const char* kCardsVariable = "GPUSLICE_SIM_CARDS";
inline constexpr const char* kStateVariable = "GPUSLICE_SIM_STATE";
inline constexpr const char* kFaultsVariable = "GPUSLICE_SIM_FAULTS";
inline constexpr const char* kUuidPrefixVariable = "GPUSLICE_SIM_UUID_PREFIX";
inline constexpr const char* kDefaultUuidPrefix = "GPU-00000000-0000-0000-0000-";

inline constexpr std::size_t kMostCards = 64;
// The stand-in counts the memory of each MIG device as it does a card's, so each counts towards that limit.
inline constexpr std::size_t kMostMigDevices = 7;

enum class Quirk : std::uint8_t {
  kNone,
  kUnified,     // It shares the host's memory, and does not support the memory query.
  kMig,         // It is in MIG mode.
  kLost,        // It has fallen off the bus.
  kHung,        // Calls for it do not return.
  kExclusive,   // Its compute mode allows one process,
  kProhibited,  // or none.
  kNoFabric,    // It waits for the Fabric Manager.
  kNoEvents,    // Registering for its events fails.
};

std::optional<Quirk> QuirkNamed(std::string_view name);

struct SimulatedCard {
  std::string model;
  Bytes size;  // What programs can use; the driver's reserve comes on top.
  unsigned minor = 0;
  Quirk quirk = Quirk::kNone;
  std::vector<GpuInstance> instances;  // That it has at first, in MIG mode.
};

// Reads "T4:16Gi,L4:24Gi". A card may end in ":minor=N", in a quirk such as ":lost", or in its MIG devices,
// as in ":mig=3g.40gb+2g.20gb".
Result<std::vector<SimulatedCard>> ParseCards(std::string_view text);

}  // namespace gpuslice::simgpu
