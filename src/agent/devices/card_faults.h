#pragma once

#include "agent/devices/card_report.h"
#include "model/node.h"

// What an Xid or a report says against a card. No I/O happens here.
namespace gpuslice::agent {

// A report's failure when its deadline has passed.
inline constexpr const char* kNvmlHangs = "NVML hangs";
// A fault's cause. Such a device is kept only for its pods.
inline constexpr const char* kMigDeviceIsGone = "NVML no longer shows this MIG device";

struct Fault {
  // A later one replaces an earlier one.
  enum class Kind : std::uint8_t {
    kPassing,     // The card returns after a probation.
    kMode,        // The same, once an operator has changed a setting.
    kNeedsReset,  // Time does not cure it.
  };

  Kind kind = Kind::kPassing;
  std::string cause;  // Continues "because".
  std::string remedy;

  friend bool operator==(const Fault&, const Fault&) = default;
};

void SetFault(Card& card, const Fault& fault);

// None for an Xid that leaves the card in service. The classes follow the "immediate action" in NVIDIA's Xid
// catalogue. `has_verdict` says whether the driver tells its recovery action.
std::optional<Fault> FaultOfXid(std::uint64_t xid, const Card& card, bool has_verdict);

// Whether NVIDIA's catalogue blames this Xid on the application.
bool IsProgramsXid(std::uint64_t xid);

// The card does not answer, or CUDA cannot share it.
std::optional<Fault> WhyUnusable(const CardReport& report);

// What the driver itself holds against the card.
std::optional<Fault> DriversVerdict(const CardReport& report);

}  // namespace gpuslice::agent
