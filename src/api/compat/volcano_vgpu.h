#pragma once

#include "api/fields/fields.h"

// The spelling of Volcano's vGPU plugin.
namespace gpuslice::volcano_vgpu {

inline constexpr const char* kNumber = "volcano.sh/vgpu-number";
inline constexpr const char* kMemory = "volcano.sh/vgpu-memory";
inline constexpr const char* kPercentage = "volcano.sh/vgpu-memory-percentage";
inline constexpr const char* kCores = "volcano.sh/vgpu-cores";

// On pods.
inline constexpr const char* kDevices = "volcano.sh/vgpu-ids-new";
inline constexpr const char* kToAllocate = "volcano.sh/devices-to-allocate";
inline constexpr const char* kNode = "volcano.sh/vgpu-node";
inline constexpr const char* kPhase = "volcano.sh/bind-phase";
inline constexpr const char* kTime = "volcano.sh/vgpu-time";
inline constexpr const char* kBindTime = "volcano.sh/bind-time";

// On nodes.
inline constexpr const char* kRegister = "volcano.sh/node-vgpu-register";
inline constexpr const char* kHandshake = "volcano.sh/node-vgpu-handshake";
inline constexpr const char* kLock = "hamivgpu";

ContainerReading ReadContainer(const Json& container);

void ReadPlacement(const Json& pod, const Request& request, Placement& placement);

// What Volcano's scheduler would have written, but for the times. It counts the pod by this.
TextMap Booking(const Request& request, const Placement& located, const Node& node);

TextMap Progress(const Request& request, const Placement& located, const Node& node, Stage stage);

// What to write on a pod with these annotations that has ended. Empty if its admission was reported.
TextMap Failure(const TextMap& annotations);

TextMap Variables(const ContainerRequest& container, const std::vector<Card>& cards, Units units);

// kRegister's value. Volcano does not act on its health field, so a bad card is left out.
std::string Registration(const Node& node, int sharers_per_card);

}  // namespace gpuslice::volcano_vgpu
