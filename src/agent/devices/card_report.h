#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "model/node.h"

namespace gpuslice::agent {

// What NVML says of one card at one moment. What the driver cannot tell is left at its default.
struct CardReport {
  struct Memory {
    Bytes total;
    Bytes reserved;  // By the driver.
    Bytes used;      // By programs.
  };
  struct MigDevice {
    std::string uuid;
    std::string model;
    Mig mig;
    Memory memory;
    std::int64_t threads = 0;
  };
  // The last three come only from ReportOn, for a card that is no longer as it was offered.
  enum class Mode : std::uint8_t {
    kShareable,
    kMig,
    kExclusive,
    kProhibited,
    kNoFabric,
    kMigIsOff,
    kNoProfiles,
    kDeviceIsGone
  };
  enum class Action : std::uint8_t { kUnknown, kNone, kReset, kReboot };

  int index = 0;        // As it was asked for.
  std::string failure;  // Why the card does not answer. Nothing below is known then.
  std::string uuid;
  std::string model;
  int minor = 0;
  std::optional<Memory> memory;
  std::optional<int> busy_percent;  // Of the last second at most, the time in which any kernel ran.
  std::int64_t threads = 0;         // That it can hold at once.
  Mode mode = Mode::kShareable;
  Action recovery_action = Action::kUnknown;
  bool has_failed_to_remap = false;  // It has run out of spare rows of memory.
  int numa_node = -1;
  // These two are for a card in MIG mode. Only a privileged caller is told the profiles.
  std::vector<MigDevice> mig_devices;
  std::vector<MigProfile> mig_profiles;
};

// For the pipe between the agent and its NVML helper, which are one build.
Json WriteCardReport(const CardReport& report);
CardReport ReadCardReport(const Json& json);
Json WriteMigDevice(const CardReport::MigDevice& device);
CardReport::MigDevice ReadMigDevice(const Json& json);

// What the report of a physical card says of one that is offered: itself, or one of its MIG devices.
CardReport ReportOn(const Card& card, CardReport report);

}  // namespace gpuslice::agent
