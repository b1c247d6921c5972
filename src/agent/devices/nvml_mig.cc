#include "agent/devices/nvml_mig.h"

#include <array>
#include <span>
#include <utility>

#include "agent/devices/nvml_queries.h"
#include "api/fields/fields.h"

namespace gpuslice::agent {
namespace {

constexpr std::string_view kMigWord = "MIG ";
constexpr std::size_t kMostHandles = 64;  // Far more than any profile's instances or placements.

struct NvmlProfile {
  MigProfile profile;
  unsigned id = 0;
  unsigned most = 0;
};

struct InstanceHandle {
  nvmlGpuInstance_t handle = nullptr;
  nvmlGpuInstanceInfo_t info{};
  std::string profile;
};

// What follows "MIG " in the name of a device or a profile, or "".
std::string ProfileIn(std::string_view name) {
  const std::size_t at = name.rfind(kMigWord);
  return at != std::string_view::npos ? Lowercase(name.substr(at + kMigWord.size())) : "";
}

// It is also the number of its compute slices.
unsigned MostDevicesOn(const Library& nvml, nvmlDevice_t card) {
  unsigned count = 0;
  return NVML_CALL(nvml, nvmlDeviceGetMaxMigDeviceCount, card, &count) == NVML_SUCCESS ? count : 0;
}

std::int32_t PercentOf(unsigned slices, unsigned all) {
  return static_cast<std::int32_t>(std::min(100 * slices / std::max(all, 1U), 100U));
}

std::unexpected<Error> NvmlRefusal(const Library& nvml, const char* what, nvmlReturn_t result) {
  const std::string cause = fmt::format("NVML cannot {} ({})", what, nvml.Explain(result));
  if (result == NVML_ERROR_IN_USE)
    return UnavailableError(cause, "end the processes that nvidia-smi shows on it");
  return FailedError(cause, result == NVML_ERROR_NO_PERMISSION
                                ? "set the chart's mig.enabled, which gives the agent the privilege"
                                : "check the card with nvidia-smi mig -lgi");
}

Result<std::vector<NvmlProfile>> AllProfiles(const Library& nvml, nvmlDevice_t card) {
  const unsigned all_slices = MostDevicesOn(nvml, card);
  std::vector<NvmlProfile> profiles;
  for (unsigned kind = 0; kind < NVML_GPU_INSTANCE_PROFILE_COUNT; ++kind) {
    nvmlGpuInstanceProfileInfo_v2_t info{.version = nvmlGpuInstanceProfileInfo_v2};
    nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetGpuInstanceProfileInfoV, card, kind, &info);
    // The second is a driver's answer for a kind that is newer than itself.
    if (result == NVML_ERROR_NOT_SUPPORTED || result == NVML_ERROR_INVALID_ARGUMENT) continue;
    std::array<nvmlGpuInstancePlacement_t, kMostHandles> placements{};
    unsigned count = placements.size();
    if (result == NVML_SUCCESS) {
      result = NVML_CALL(nvml, nvmlDeviceGetGpuInstancePossiblePlacements_v2, card, info.id,
                         placements.data(), &count);
    }
    if (result != NVML_SUCCESS) return NvmlRefusal(nvml, "list the card's MIG profiles", result);
    MigProfile profile{.name = FirstOf({ProfileIn(info.name), info.name}),
                       .size = MiB(static_cast<std::int64_t>(info.memorySizeMB)),
                       .compute = PercentOf(info.sliceCount, all_slices),
                       .slices = static_cast<int>(placements.front().size)};
    for (const nvmlGpuInstancePlacement_t& placement : std::span(placements).first(count))
      profile.starts.push_back(static_cast<int>(placement.start));
    profiles.push_back({.profile = std::move(profile), .id = info.id, .most = info.instanceCount});
  }
  return profiles;
}

Result<std::vector<InstanceHandle>> AllInstances(const Library& nvml, nvmlDevice_t card) {
  const Result<std::vector<NvmlProfile>> profiles = AllProfiles(nvml, card);
  if (!profiles) return std::unexpected(profiles.error());
  std::vector<InstanceHandle> instances;
  for (const NvmlProfile& profile : *profiles) {
    std::array<nvmlGpuInstance_t, kMostHandles> handles{};
    unsigned count = 0;
    nvmlReturn_t result =
        NVML_CALL(nvml, nvmlDeviceGetGpuInstances, card, profile.id, handles.data(), &count);
    for (unsigned i = 0; result == NVML_SUCCESS && i < count; ++i) {
      InstanceHandle& it =
          instances.emplace_back(InstanceHandle{.handle = handles.at(i), .profile = profile.profile.name});
      result = NVML_CALL(nvml, nvmlGpuInstanceGetInfo, it.handle, &it.info);
    }
    if (result != NVML_SUCCESS) return NvmlRefusal(nvml, "list the card's GPU instances", result);
  }
  return instances;
}

std::vector<nvmlComputeInstanceProfileInfo_t> ComputeProfilesOf(const Library& nvml,
                                                                nvmlGpuInstance_t instance) {
  std::vector<nvmlComputeInstanceProfileInfo_t> profiles;
  for (unsigned kind = 0; kind < NVML_COMPUTE_INSTANCE_PROFILE_COUNT; ++kind) {
    nvmlComputeInstanceProfileInfo_t info{};
    if (NVML_CALL(nvml, nvmlGpuInstanceGetComputeInstanceProfileInfo, instance, kind,
                  unsigned{NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED}, &info) == NVML_SUCCESS)
      profiles.push_back(info);
  }
  return profiles;
}

nvmlReturn_t DestroyWithComputeInstances(const Library& nvml, nvmlGpuInstance_t instance) {
  for (const nvmlComputeInstanceProfileInfo_t& profile : ComputeProfilesOf(nvml, instance)) {
    std::array<nvmlComputeInstance_t, kMostHandles> handles{};
    unsigned count = 0;
    nvmlReturn_t result =
        NVML_CALL(nvml, nvmlGpuInstanceGetComputeInstances, instance, profile.id, handles.data(), &count);
    for (unsigned i = 0; result == NVML_SUCCESS && i < count; ++i)
      result = NVML_CALL(nvml, nvmlComputeInstanceDestroy, handles.at(i));
    if (result != NVML_SUCCESS) return result;
  }
  return NVML_CALL(nvml, nvmlGpuInstanceDestroy, instance);
}

std::optional<CardReport::MigDevice> QueryMigDevice(const Library& nvml, nvmlDevice_t card, unsigned index,
                                                    unsigned all_slices) {
  nvmlDevice_t device = nullptr;
  nvmlDeviceAttributes_t attributes{};
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE> name{};
  std::optional<CardReport::Memory> memory;
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
  if (NVML_CALL(nvml, nvmlDeviceGetMigDeviceHandleByIndex, card, index, &device) != NVML_SUCCESS ||
      NVML_CALL(nvml, nvmlDeviceGetAttributes_v2, device, &attributes) != NVML_SUCCESS ||
      NVML_CALL(nvml, nvmlDeviceGetName, device, name.data(), unsigned{name.size()}) != NVML_SUCCESS ||
      NVML_CALL(nvml, nvmlDeviceGetGpuInstanceId, device, &gpu_instance) != NVML_SUCCESS ||
      NVML_CALL(nvml, nvmlDeviceGetComputeInstanceId, device, &compute_instance) != NVML_SUCCESS ||
      QueryMemory(nvml, device, memory) != NVML_SUCCESS || !memory)
    return std::nullopt;
  constexpr std::int64_t kThreadsOfProcessor = 2048;
  return CardReport::MigDevice{.uuid = UuidOf(nvml, device),
                               .model = name.data(),
                               .mig = {.kind = Mig::Kind::kDevice,
                                       .compute = PercentOf(attributes.computeInstanceSliceCount, all_slices),
                                       .profile = ProfileIn(name.data()),
                                       .parent = UuidOf(nvml, card),
                                       .device = static_cast<int>(index),
                                       .gpu_instance = static_cast<int>(gpu_instance),
                                       .compute_instance = static_cast<int>(compute_instance)},
                               .memory = *memory,
                               .threads = attributes.multiprocessorCount * kThreadsOfProcessor};
}

int GpuInstanceOf(const CardReport::MigDevice& device) { return device.mig.gpu_instance; }

}  // namespace

std::vector<CardReport::MigDevice> QueryMigDevices(const Library& nvml, nvmlDevice_t card) {
  std::vector<CardReport::MigDevice> devices;
  // An index that has no device is a gap, and not the end.
  for (unsigned index = 0, count = MostDevicesOn(nvml, card); index < count; ++index) {
    std::optional<CardReport::MigDevice> device = QueryMigDevice(nvml, card, index, count);
    if (device && !device->uuid.empty() &&
        !std::ranges::contains(devices, GpuInstanceOf(*device), GpuInstanceOf))
      devices.push_back(std::move(*device));
  }
  return devices;
}

std::vector<MigProfile> QueryMigProfiles(const Library& nvml, nvmlDevice_t card) {
  std::vector<MigProfile> profiles;
  for (NvmlProfile& it : AllProfiles(nvml, card).value_or(std::vector<NvmlProfile>())) {
    const auto is_within = [&](int start) { return start + it.profile.slices <= kMostSlices; };
    if (it.profile.name.ends_with("gb") && it.most >= it.profile.starts.size() &&
        std::ranges::all_of(it.profile.starts, is_within))
      profiles.push_back(std::move(it.profile));
  }
  std::ranges::sort(profiles, {},
                    [](const MigProfile& it) { return std::tuple(it.slices, it.compute, it.size); });
  return profiles;
}

Result<std::vector<ExistingInstance>> QueryInstances(const Library& nvml, nvmlDevice_t card) {
  return AllInstances(nvml, card).transform([&](const std::vector<InstanceHandle>& handles) {
    const std::vector<CardReport::MigDevice> devices = QueryMigDevices(nvml, card);
    std::vector<ExistingInstance> instances;
    for (const InstanceHandle& it : handles) {
      const nvmlGpuInstanceInfo_t& info = it.info;
      const auto start = static_cast<int>(info.placement.start);
      const auto device = std::ranges::find(devices, static_cast<int>(info.id), GpuInstanceOf);
      instances.push_back(
          {.profile = it.profile,
           .start = start,
           .slices = MigProfile{.slices = static_cast<int>(info.placement.size)}.SlicesAt(start),
           .device = device != devices.end() ? std::optional(*device) : std::nullopt});
    }
    return instances;
  });
}

Result<> CreateInstance(const Library& nvml, nvmlDevice_t card, const MigInstance& instance) {
  const Result<std::vector<NvmlProfile>> profiles = AllProfiles(nvml, card);
  if (!profiles) return std::unexpected(profiles.error());
  const auto it = std::ranges::find(*profiles, instance.profile,
                                    [](const NvmlProfile& each) { return each.profile.name; });
  if (it == profiles->end())
    return FailedError("the card has no profile " + instance.profile, "restart the agent");
  const nvmlGpuInstancePlacement_t placement{.start = static_cast<unsigned>(instance.start),
                                             .size = static_cast<unsigned>(it->profile.slices)};
  nvmlGpuInstance_t created = nullptr;
  nvmlReturn_t result =
      NVML_CALL(nvml, nvmlDeviceCreateGpuInstanceWithPlacement, card, it->id, &placement, &created);
  if (result != NVML_SUCCESS) return NvmlRefusal(nvml, "create the GPU instance", result);
  const std::vector<nvmlComputeInstanceProfileInfo_t> kinds = ComputeProfilesOf(nvml, created);
  const auto fullest =
      std::ranges::max_element(kinds, {}, &nvmlComputeInstanceProfileInfo_t::multiprocessorCount);
  nvmlComputeInstance_t compute = nullptr;
  result = fullest == kinds.end()
               ? NVML_ERROR_NOT_SUPPORTED
               : NVML_CALL(nvml, nvmlGpuInstanceCreateComputeInstance, created, fullest->id, &compute);
  if (result == NVML_SUCCESS) return {};
  const Error error = NvmlRefusal(nvml, "create the compute instance", result).error();
  if (NVML_CALL(nvml, nvmlGpuInstanceDestroy, created) != NVML_SUCCESS)
    return UnavailableError(error.cause, error.remedy);
  return FailedError(error.cause, error.remedy);
}

Result<> DestroyInstance(const Library& nvml, nvmlDevice_t card, const MigInstance& instance) {
  return AllInstances(nvml, card).and_then([&](const std::vector<InstanceHandle>& instances) -> Result<> {
    for (const InstanceHandle& it : instances) {
      if (it.profile != instance.profile || std::cmp_not_equal(it.info.placement.start, instance.start))
        continue;
      if (const nvmlReturn_t result = DestroyWithComputeInstances(nvml, it.handle); result != NVML_SUCCESS)
        return NvmlRefusal(nvml, "destroy the instance", result);
    }
    return {};
  });
}

}  // namespace gpuslice::agent
