#pragma once

#include <string>
#include <vector>

#include "agent/delivery/nvidia_runtime.h"
#include "api/fields/fields.h"
#include "api/limiter_place.h"

// How a card reaches its container.
namespace gpuslice::agent {

// Holds the cards' UUIDs in every GPU container. NVIDIA's runtime may overwrite NVIDIA_VISIBLE_DEVICES.
inline constexpr const char* kCardsVariable = "GPUSLICE_CARDS";
// Holds the InstanceIds under which its MIG instances were booked. A restarted agent reads it from the
// kubelet's checkpoint.
inline constexpr const char* kInstancesVariable = "GPUSLICE_MIG_INSTANCES";

struct DeliveryOptions {
  enum class Strategy : std::uint8_t { kVariable, kVolumeMounts, kCdiDevices, kCdiAnnotations, kDeviceNodes };

  Strategy strategy = Strategy::kVariable;
  std::string cdi_kind = "nvidia.com/gpu";
  std::string driver_root;  // On the host. The agent must see it at the same path.
  RuntimeOptions runtime;
  std::string mig_minors_file = "/proc/driver/nvidia-caps/mig-minors";
};

// Takes the names that NVIDIA's own plugin gives the strategies, and device-nodes.
Result<DeliveryOptions::Strategy> ParseStrategy(std::string_view name);

// The reply to one Allocate.
struct Delivery {
  TextMap variables;
  TextMap mounts;  // Host paths by container path, here and in the next two.
  TextMap writable_mounts;
  TextMap devices;
  TextMap annotations;
  std::vector<std::string> cdi_devices;
};

// What a pod's spec says of one container, beyond its request.
struct ContainerSpec {
  std::string runtime_class;
  bool is_privileged = false;
  LimiterPlace limiter;
  std::vector<std::string> preloads;  // The image's own, which our ld.so.preload would hide.
};

// Why a container that was given a card now could never use it, with the remedy.
Flaw WhyNoCardCanBeDelivered(const DeliveryOptions& options);

Delivery Deliver(const ContainerRequest& container, const Placement& located, const Node& node,
                 const ContainerSpec& spec, const DeliveryOptions& options);

}  // namespace gpuslice::agent
