#pragma once

#include <mutex>

#include "limiter/freestanding/nvidia.h"
#include "simgpu/driver/faults.h"
#include "simgpu/driver/physical_count.h"
#include "simgpu/driver/shared_timelines.h"

// The state of the stand-in libnvidia-ml.so.1.
// NOLINTNEXTLINE(readability-identifier-naming): NVIDIA's name.
struct nvmlDevice_st : gpuslice::simgpu::Device {
  int attachment = -1;  // A lock on a file, which stands for the open device that keeps a reset from working.
};

namespace gpuslice::simgpu {

struct Nvml {
  std::mutex mutex;
  int users = 0;
  std::vector<nvmlDevice_st> devices;
  PhysicalCount count;
  SharedTimelines timelines;
  std::uint64_t process_queries = 0;
};

Nvml& TheNvml();

// It stays valid for good. The caller has the lock.
nvmlDevice_t HandleOfMigDevice(const Device& device);

// The major version of the driver, from GPUSLICE_SIM_DRIVER.
inline long DriverVersion() { return NumberOr("GPUSLICE_SIM_DRIVER", 580); }

// Blocks while the card hangs. The caller has the lock, so calls for other cards block too.
Condition Reach(const Device& device);

// Runs `query` if the driver is up and the arguments are there.
template <class Query>
nvmlReturn_t AnswerNvml(bool arguments_given, Query query) {
  Nvml& nvml = TheNvml();
  const std::scoped_lock lock(nvml.mutex);
  if (nvml.users == 0) return NVML_ERROR_UNINITIALIZED;
  return arguments_given ? query(nvml) : NVML_ERROR_INVALID_ARGUMENT;
}

// The same for a query that goes to the card, and is given its condition.
template <class Query>
nvmlReturn_t AskCard(nvmlDevice_t device, bool arguments_given, Query query) {
  return AnswerNvml(device != nullptr && arguments_given, [&](Nvml&) -> nvmlReturn_t {
    const Condition condition = Reach(*device);
    return condition.quirk == Quirk::kLost ? NVML_ERROR_GPU_IS_LOST : query(condition);
  });
}

}  // namespace gpuslice::simgpu
