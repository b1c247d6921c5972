// The stand-in NVML's MIG devices, profiles and instances.
#include <unistd.h>

#include <map>
#include <utility>

#include "simgpu/driver/mig_state.h"
#include "simgpu/driver/nvml_state.h"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
using namespace gpuslice::simgpu;

struct nvmlComputeInstance_st {
  nvmlGpuInstance_t parent = nullptr;
};

struct nvmlGpuInstance_st {
  nvmlDevice_t card = nullptr;
  GpuInstance instance;
  nvmlComputeInstance_st compute;
};

namespace {

// Handles stay valid for good. The caller has NVML's lock.
nvmlGpuInstance_t HandleOf(nvmlDevice_t card, const GpuInstance& instance) {
  static auto* const kHandles =
      new std::map<std::tuple<nvmlDevice_t, unsigned, unsigned>, nvmlGpuInstance_st>;
  nvmlGpuInstance_st& handle = (*kHandles)[{card, instance.profile.id, instance.start}];
  handle = {.card = card, .instance = instance, .compute = {.parent = &handle}};
  return &handle;
}

unsigned ProcessorsOf(const Device& device, const Profile& profile) {
  return static_cast<unsigned>(ModelNamed(device.card.model).processors) / 14 * 2 * profile.compute_slices;
}

// For the calls that need MIG mode and privilege.
template <class Query>
nvmlReturn_t AskMigCard(nvmlDevice_t device, bool arguments_given, Query query) {
  return AskCard(device, arguments_given, [&](const Condition& condition) -> nvmlReturn_t {
    if (condition.quirk != Quirk::kMig) return NVML_ERROR_NOT_SUPPORTED;
    return VariableOr("GPUSLICE_SIM_UNPRIVILEGED", nullptr) != nullptr ? NVML_ERROR_NO_PERMISSION : query();
  });
}

template <class Query>
nvmlReturn_t AskProfile(nvmlDevice_t device, bool arguments_given, unsigned Profile::* key, unsigned value,
                        Query query) {
  return AskMigCard(device, arguments_given, [&]() -> nvmlReturn_t {
    const std::vector<Profile> profiles = ProfilesOf(device->card.model, device->card.size);
    const auto profile = std::ranges::find(profiles, value, key);
    return profile != profiles.end() ? query(*profile) : NVML_ERROR_NOT_SUPPORTED;
  });
}

// `change` is given the card's instances and this one among them.
template <class Change>
nvmlReturn_t ChangeInstance(nvmlGpuInstance_t handle, Change change) {
  if (handle == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  return AskMigCard(handle->card, true, [&] {
    nvmlReturn_t result = NVML_ERROR_INVALID_ARGUMENT;
    const bool is_stored = ChangeInstances(*handle->card, [&](std::vector<GpuInstance>& instances) {
      const auto it = std::ranges::find(instances, handle->instance.start, &GpuInstance::start);
      if (it != instances.end() && it->profile.id == handle->instance.profile.id)
        result = change(instances, it);
    });
    return is_stored ? result : NVML_ERROR_UNKNOWN;
  });
}

// So that a test can kill the caller between two steps.
void StallWhile(const char* fault) {
  while (true) {
    bool stalls = false;
    for (const Fault& it : ReadFaults()) stalls = it.word == fault || (stalls && it.word != "back");
    if (!stalls) return;
    usleep(50'000);
  }
}

template <class Answer>
nvmlReturn_t AskMigDevice(nvmlDevice_t device, bool arguments_given, Answer answer) {
  return AskCard(device, arguments_given, [&](const Condition&) {
    if (!device->instance) return NVML_ERROR_NOT_SUPPORTED;
    answer(*device->instance);
    return NVML_SUCCESS;
  });
}

}  // namespace

nvmlDevice_t gpuslice::simgpu::HandleOfMigDevice(const Device& device) {
  static auto* const kHandles = new std::map<std::string, nvmlDevice_st>;
  return &kHandles->try_emplace(device.uuid, nvmlDevice_st{device}).first->second;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  return AskCard(device, count != nullptr, [&](const Condition& condition) {
    *count =
        condition.quirk == Quirk::kMig ? ProfilesOf(device->card.model, device->card.size).front().most : 0;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t* migDevice) {
  return AskCard(device, migDevice != nullptr, [&](const Condition& condition) {
    if (condition.quirk != Quirk::kMig) return NVML_ERROR_NOT_SUPPORTED;
    const std::vector<Device> devices = MigDevicesOf(*device);
    const auto found = std::ranges::find(devices, index, &Device::mig_index);
    if (found == devices.end()) return NVML_ERROR_NOT_FOUND;
    *migDevice = HandleOfMigDevice(*found);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned* id) {
  return AskMigDevice(device, id != nullptr,
                      [&](const GpuInstance& instance) { *id = GpuInstanceId(instance); });
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned* id) {
  return AskMigDevice(device, id != nullptr, [&](const GpuInstance&) { *id = 0; });
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t* attributes) {
  return AskMigDevice(device, attributes != nullptr, [&](const GpuInstance& instance) {
    *attributes = {.multiprocessorCount = ProcessorsOf(*device, instance.profile),
                   .gpuInstanceSliceCount = instance.profile.compute_slices,
                   .computeInstanceSliceCount = instance.profile.compute_slices,
                   .memorySizeMB = static_cast<unsigned long long>(instance.profile.size.count()) >> 20U};
  });
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoV(nvmlDevice_t device, unsigned profile,
                                                  nvmlGpuInstanceProfileInfo_v2_t* info) {
  return AskProfile(device, info != nullptr, &Profile::kind, profile, [&](const Profile& it) {
    if (info->version != nvmlGpuInstanceProfileInfo_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    *info = {.version = info->version,
             .id = it.id,
             .sliceCount = it.compute_slices,
             .instanceCount = it.most,
             .multiprocessorCount = ProcessorsOf(*device, it),
             .memorySizeMB = static_cast<unsigned long long>(it.size.count()) >> 20U};
    ("MIG " + it.name).copy(info->name, sizeof info->name - 1);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetGpuInstancePossiblePlacements_v2(nvmlDevice_t device, unsigned profileId,
                                                           nvmlGpuInstancePlacement_t* placements,
                                                           unsigned* count) {
  return AskProfile(device, count != nullptr, &Profile::id, profileId, [&](const Profile& it) {
    *count = static_cast<unsigned>(it.starts.size());
    for (std::size_t i = 0; placements != nullptr && i < it.starts.size(); ++i)
      placements[i] = {.start = it.starts[i], .size = it.memory_slices};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetGpuInstances(nvmlDevice_t device, unsigned profileId,
                                       nvmlGpuInstance_t* gpuInstances, unsigned* count) {
  return AskProfile(device, gpuInstances != nullptr && count != nullptr, &Profile::id, profileId,
                    [&](const Profile&) {
                      *count = 0;
                      for (const GpuInstance& instance : InstancesOn(*device)) {
                        if (instance.profile.id == profileId)
                          gpuInstances[(*count)++] = HandleOf(device, instance);
                      }
                      return NVML_SUCCESS;
                    });
}

nvmlReturn_t nvmlGpuInstanceGetInfo(nvmlGpuInstance_t gpuInstance, nvmlGpuInstanceInfo_t* info) {
  return AnswerNvml(gpuInstance != nullptr && info != nullptr, [&](Nvml&) {
    const GpuInstance& it = gpuInstance->instance;
    *info = {.device = gpuInstance->card,
             .id = GpuInstanceId(it),
             .profileId = it.profile.id,
             .placement = {.start = it.start, .size = it.profile.memory_slices}};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceCreateGpuInstanceWithPlacement(nvmlDevice_t device, unsigned profileId,
                                                      const nvmlGpuInstancePlacement_t* placement,
                                                      nvmlGpuInstance_t* gpuInstance) {
  StallWhile("stall-before-gpu-instance");
  return AskProfile(
      device, placement != nullptr && gpuInstance != nullptr, &Profile::id, profileId,
      [&](const Profile& it) {
        if (placement->size != it.memory_slices || !std::ranges::contains(it.starts, placement->start))
          return NVML_ERROR_INVALID_ARGUMENT;
        const GpuInstance added{.profile = it, .start = placement->start, .has_compute_instance = false};
        bool fits = false;
        const bool is_stored = ChangeInstances(*device, [&](std::vector<GpuInstance>& instances) {
          fits = FitsBeside(added, instances);
          if (fits) instances.push_back(added);
        });
        if (!fits || !is_stored) return is_stored ? NVML_ERROR_INSUFFICIENT_RESOURCES : NVML_ERROR_UNKNOWN;
        *gpuInstance = HandleOf(device, added);
        return NVML_SUCCESS;
      });
}

// Only the compute instance that fills its GPU instance is simulated.
nvmlReturn_t nvmlGpuInstanceGetComputeInstanceProfileInfo(nvmlGpuInstance_t gpuInstance, unsigned profile,
                                                          unsigned engProfile,
                                                          nvmlComputeInstanceProfileInfo_t* info) {
  return AnswerNvml(
      gpuInstance != nullptr && info != nullptr && engProfile == NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED,
      [&](Nvml&) {
        const Profile& it = gpuInstance->instance.profile;
        if (profile != std::min(it.compute_slices - 1, unsigned{NVML_COMPUTE_INSTANCE_PROFILE_7_SLICE}))
          return NVML_ERROR_NOT_SUPPORTED;
        *info = {.id = profile,
                 .sliceCount = it.compute_slices,
                 .instanceCount = 1,
                 .multiprocessorCount = ProcessorsOf(*gpuInstance->card, it)};
        return NVML_SUCCESS;
      });
}

nvmlReturn_t nvmlGpuInstanceCreateComputeInstance(nvmlGpuInstance_t gpuInstance, unsigned /*profileId*/,
                                                  nvmlComputeInstance_t* computeInstance) {
  StallWhile("stall-before-compute-instance");
  const nvmlReturn_t result = ChangeInstance(gpuInstance, [&](auto&, auto it) {
    if (std::exchange(it->has_compute_instance, true)) return NVML_ERROR_INSUFFICIENT_RESOURCES;
    *computeInstance = &gpuInstance->compute;
    return NVML_SUCCESS;
  });
  StallWhile("stall-after-compute-instance");
  return result;
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstances(nvmlGpuInstance_t gpuInstance, unsigned /*profileId*/,
                                                nvmlComputeInstance_t* computeInstances, unsigned* count) {
  return ChangeInstance(gpuInstance, [&](auto&, auto it) {
    *count = it->has_compute_instance ? 1 : 0;
    if (it->has_compute_instance) *computeInstances = &gpuInstance->compute;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlComputeInstanceDestroy(nvmlComputeInstance_t computeInstance) {
  return ChangeInstance(computeInstance != nullptr ? computeInstance->parent : nullptr, [&](auto&, auto it) {
    if (!TheNvml().count.ClientsOn(computeInstance->parent->card->first_mig_position + it->start).empty())
      return NVML_ERROR_IN_USE;
    it->has_compute_instance = false;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlGpuInstanceDestroy(nvmlGpuInstance_t gpuInstance) {
  StallWhile("stall-before-destroy");
  return ChangeInstance(gpuInstance, [](auto& instances, auto it) {
    if (it->has_compute_instance) return NVML_ERROR_IN_USE;
    instances.erase(it);
    return NVML_SUCCESS;
  });
}
// NOLINTEND(readability-identifier-naming)
