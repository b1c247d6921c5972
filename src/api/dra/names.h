#pragma once

#include <string>
#include <string_view>

// What gpuslice is called in Dynamic Resource Allocation.
namespace gpuslice::dra {

inline constexpr const char* kDriver = "gpuslice.io";  // Its DeviceClass too.
inline constexpr const char* kMemory = "memory";
inline constexpr const char* kCompute = "compute";
inline constexpr const char* kModel = "model";
inline constexpr const char* kUuid = "uuid";

inline constexpr const char* kRemedyForGate =
    "run Kubernetes 1.34 or later; before 1.36, turn on the feature gate DRAConsumableCapacity in "
    "kube-apiserver, kube-scheduler and the kubelet";

// A device's name must be in lower case, and NVIDIA's UUIDs are but for their prefix.
inline std::string DeviceNameOf(std::string_view uuid) {
  if (uuid.starts_with("MIG-")) return "mig-" + std::string(uuid.substr(4));
  return uuid.starts_with("GPU-") ? "gpu-" + std::string(uuid.substr(4)) : std::string(uuid);
}
inline std::string UuidOf(std::string_view device) {
  if (device.starts_with("mig-")) return "MIG-" + std::string(device.substr(4));
  return device.starts_with("gpu-") ? "GPU-" + std::string(device.substr(4)) : std::string(device);
}

}  // namespace gpuslice::dra
