#include "agent/devices/card_faults.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace gpuslice::agent {
namespace {

// "Restart the application". 45 only follows another Xid, or the kill of a program.
constexpr auto kProgramsXids = std::to_array<std::uint64_t>(
    {8,   11,  13,  25,  31,  32,  39,  40,  41,  43,  45,  60,  68,  69,  70,  71, 72,
     75,  76,  77,  80,  82,  83,  84,  85,  86,  88,  89,  94,  96,  97,  98,  99, 100,
     101, 102, 103, 104, 105, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135, 139});
// "Ignore". 154 only says that the recovery action has changed, which the next report shows.
constexpr auto kHarmlessXids = std::to_array<std::uint64_t>(
    {14, 37, 38, 44, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 154, 157, 160, 161});
constexpr auto kResetXids =
    std::to_array<std::uint64_t>({46, 48, 62, 64, 74, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158});
constexpr auto kRebootXids = std::to_array<std::uint64_t>({79, 151});
// The catalogue asks for a reset, but NVIDIA's own plugin takes it for a program's.
constexpr std::uint64_t kContextSwitchTimeout = 109;

constexpr const char* kReboot = "drain the node and reboot it";

std::string ResetRemedy(int index) {
  return fmt::format(
      "run kubectl gpuslice drain on the card, then nvidia-smi --gpu-reset -i {} on the node, and then "
      "kubectl gpuslice uncordon",
      index);
}

}  // namespace

void SetFault(Card& card, const Fault& fault) {
  card.healthy = fault.cause.empty();
  card.fault = fault.cause;
  card.remedy = fault.remedy;
}

bool IsProgramsXid(std::uint64_t xid) { return std::ranges::contains(kProgramsXids, xid); }

std::optional<Fault> FaultOfXid(std::uint64_t xid, const Card& card, bool has_verdict) {
  if (IsProgramsXid(xid) || std::ranges::contains(kHarmlessXids, xid) ||
      (xid == kContextSwitchTimeout && has_verdict))
    return std::nullopt;
  const std::string cause = fmt::format("it reported Xid {}", xid);
  if (std::ranges::contains(kRebootXids, xid))
    return Fault{.kind = Fault::Kind::kNeedsReset, .cause = cause, .remedy = kReboot};
  if (std::ranges::contains(kResetXids, xid))
    return Fault{.kind = Fault::Kind::kNeedsReset, .cause = cause, .remedy = ResetRemedy(card.index)};
  return Fault{.cause = cause};
}

std::optional<Fault> WhyUnusable(const CardReport& report) {
  if (!report.failure.empty()) {
    return Fault{.cause = fmt::format("it does not answer ({})", report.failure),
                 .remedy = "check it with nvidia-smi"};
  }
  const auto mode = [](const char* cause, std::string remedy) {
    return Fault{.kind = Fault::Kind::kMode, .cause = cause, .remedy = std::move(remedy)};
  };
  const std::string to_default = fmt::format("run nvidia-smi -i {} -c DEFAULT on the node", report.index);
  switch (report.mode) {
    case CardReport::Mode::kMig:
      return mode("it is in MIG mode, and shows no MIG device",
                  fmt::format("set the chart's mig.enabled and then create devices on it or list it in "
                              "mig.onDemand, or turn MIG off with nvidia-smi -i {} -mig 0",
                              report.index));
    case CardReport::Mode::kMigIsOff:
      return mode("it has left MIG mode", "wait for the agent to offer it as a whole card");
    case CardReport::Mode::kNoProfiles:
      return mode("it is to have MIG instances on demand, but NVML lists no profile for it",
                  "set the chart's mig.enabled, which gives the agent the privilege");
    case CardReport::Mode::kDeviceIsGone:
      return mode(kMigDeviceIsGone, "delete the pods that are on it");
    case CardReport::Mode::kExclusive:
      return mode("its compute mode is exclusive, so only one process could use it",
                  "stop any MPS daemon, and " + to_default);
    case CardReport::Mode::kProhibited:
      return mode("its compute mode is prohibited, so no process could use it", to_default);
    case CardReport::Mode::kNoFabric:
      return mode("its NVLink fabric is not ready, so CUDA cannot start on it",
                  "check that nvidia-fabricmanager runs on the node");
    case CardReport::Mode::kShareable:
      break;
  }
  return std::nullopt;
}

std::optional<Fault> DriversVerdict(const CardReport& report) {
  constexpr Fault::Kind kKind = Fault::Kind::kNeedsReset;
  if (report.has_failed_to_remap) {
    return Fault{.kind = kKind,
                 .cause = "it has failed to remap a faulty row of its memory",
                 .remedy = "have the card replaced"};
  }
  if (report.recovery_action == CardReport::Action::kReboot)
    return Fault{.kind = kKind, .cause = "the driver asks for a reboot", .remedy = kReboot};
  if (report.recovery_action == CardReport::Action::kReset)
    return Fault{.kind = kKind, .cause = "the driver asks for a reset", .remedy = ResetRemedy(report.index)};
  return std::nullopt;
}

}  // namespace gpuslice::agent
