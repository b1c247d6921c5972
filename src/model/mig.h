#pragma once

#include <string>
#include <vector>

#include "model/bytes.h"

// Multi-Instance GPU. A card in MIG mode has a row of memory slices, and each GPU instance takes a run of
// them.
namespace gpuslice {

using SliceMask = std::uint16_t;  // Bit N stands for memory slice N.
inline constexpr int kMostSlices = 16;

struct MigProfile {
  std::string name;          // Such as 3g.40gb.
  Bytes size;                // As NVML gives it, which is less than the name says.
  std::int32_t compute = 0;  // In percent of the whole card.
  int slices = 0;
  std::vector<int> starts;  // The slices at which an instance can begin.

  [[nodiscard]] SliceMask SlicesAt(int start) const {
    return static_cast<SliceMask>(((1U << static_cast<unsigned>(slices)) - 1)
                                  << static_cast<unsigned>(start));
  }

  friend auto operator<=>(const MigProfile&, const MigProfile&) = default;
};

// What MIG makes of a Card.
struct Mig {
  enum class Kind : std::uint8_t {
    kOff,
    kDevice,    // A MIG device that the operator has created. It has its parent's index and minor number.
    kOnDemand,  // A card in MIG mode, on which the agent creates an instance for each container.
    kInstance,  // One such instance, with its parent's UUID. Only CardsOf gives these.
  };

  Kind kind = Kind::kOff;
  std::int32_t compute = 100;  // For a device or an instance, as in its profile.
  std::string profile;
  // These four are a device's.
  std::string parent;  // The UUID.
  int device = 0;      // Its index within the parent, as nvidia-smi -L shows it.
  int gpu_instance = 0;
  int compute_instance = 0;
  // These two are an on-demand card's.
  std::vector<MigProfile> profiles;  // From the smallest to the largest.
  SliceMask foreign_slices = 0;      // Taken by instances that are no pod's.

  friend auto operator<=>(const Mig&, const Mig&) = default;
};

// The largest profile that has a free position beside `taken`. Null if none has.
const MigProfile* LargestFreeProfile(const Mig& mig, SliceMask taken);

// An instance that is booked on an on-demand card.
struct MigInstance {
  std::string card;  // The UUID.
  std::string profile;
  int start = 0;

  friend auto operator<=>(const MigInstance&, const MigInstance&) = default;
};

// As a Placement names it: "GPU-…/3g.40gb@4".
std::string InstanceId(const MigInstance& instance);
// None for the ID of a card.
std::optional<MigInstance> ParseInstanceId(std::string_view id);

// Null unless the card has that profile, and it can begin at that slice.
const MigProfile* ProfileOf(const MigInstance& instance, const Mig& mig);

}  // namespace gpuslice
