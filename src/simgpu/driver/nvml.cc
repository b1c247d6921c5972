// A stand-in for libnvidia-ml.so.1 with the calls that gpuslice makes. It follows what real cards do:
// the total includes the driver's reserve, and the first memory call counts that reserve as used.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <cstdlib>
#include <cstring>
#include <mutex>

#include "simgpu/spec.h"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
struct nvmlDevice_st {
  gpuslice::simgpu::SimulatedCard card;
  std::string uuid;
};

namespace {

using gpuslice::simgpu::Quirk;

constexpr unsigned long long kReserve = 615ULL << 20;  // As on an H200.

struct Driver {
  std::mutex mutex;
  int users = 0;
  std::vector<nvmlDevice_st> devices;
};

Driver& TheDriver() {
  static Driver driver;
  return driver;
}

const char* VariableOr(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets one.
  return value != nullptr ? value : otherwise;
}

// Runs `query` if the driver is up and the arguments are there.
template <class Query>
nvmlReturn_t Answer(bool arguments_given, Query query) {
  Driver& driver = TheDriver();
  const std::scoped_lock lock(driver.mutex);
  if (driver.users == 0) return NVML_ERROR_UNINITIALIZED;
  return arguments_given ? query(driver) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t AnswerText(nvmlDevice_t device, const std::string& (*field)(nvmlDevice_t), char* buffer,
                        unsigned length) {
  return Answer(device != nullptr && buffer != nullptr, [&](Driver&) {
    const std::string& text = field(device);
    if (text.size() >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
    std::memcpy(buffer, text.c_str(), text.size() + 1);
    return NVML_SUCCESS;
  });
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  namespace simgpu = gpuslice::simgpu;
  Driver& driver = TheDriver();
  const std::scoped_lock lock(driver.mutex);
  if (driver.users == 0) {
    const auto cards = simgpu::ParseCards(VariableOr(simgpu::kCardsVariable, ""));
    if (!cards || cards->empty()) return NVML_ERROR_DRIVER_NOT_LOADED;
    driver.devices.clear();
    for (const simgpu::SimulatedCard& card : *cards) {
      const std::string index = std::to_string(driver.devices.size());
      driver.devices.push_back({.card = card,
                                .uuid = VariableOr(simgpu::kUuidPrefixVariable, simgpu::kDefaultUuidPrefix) +
                                        std::string(12 - index.size(), '0') + index});
    }
  }
  ++driver.users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  return Answer(true, [](Driver& driver) {
    --driver.users;
    return NVML_SUCCESS;
  });
}

const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_SUCCESS:
      return "Success";
    case NVML_ERROR_UNINITIALIZED:
      return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT:
      return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED:
      return "Not Supported";
    case NVML_ERROR_INSUFFICIENT_SIZE:
      return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED:
      return "Driver Not Loaded";
    case NVML_ERROR_GPU_IS_LOST:
      return "GPU is lost";
    default:
      return "Unknown Error";
  }
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* deviceCount) {
  return Answer(deviceCount != nullptr, [&](Driver& driver) {
    *deviceCount = static_cast<unsigned>(driver.devices.size());
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return Answer(device != nullptr, [&](Driver& driver) {
    if (index >= driver.devices.size()) return NVML_ERROR_INVALID_ARGUMENT;
    if (driver.devices[index].card.quirk == Quirk::kLost) return NVML_ERROR_GPU_IS_LOST;
    *device = &driver.devices[index];
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  return AnswerText(device, [](nvmlDevice_t of) -> const std::string& { return of->uuid; }, uuid, length);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  return AnswerText(
      device, [](nvmlDevice_t of) -> const std::string& { return of->card.model; }, name, length);
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned* minorNumber) {
  return Answer(device != nullptr && minorNumber != nullptr, [&](Driver&) {
    *minorNumber = device->card.minor;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* currentMode, unsigned* pendingMode) {
  return Answer(device != nullptr && currentMode != nullptr && pendingMode != nullptr, [&](Driver&) {
    *currentMode = *pendingMode =
        device->card.quirk == Quirk::kMig ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  return Answer(device != nullptr && memory != nullptr, [&](Driver&) {
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (device->card.quirk == Quirk::kUnified) return NVML_ERROR_NOT_SUPPORTED;
    const auto usable = static_cast<unsigned long long>(device->card.size.count());
    *memory = {.version = memory->version,
               .total = usable + kReserve,
               .reserved = kReserve,
               .free = usable,
               .used = 0};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  nvmlMemory_v2_t full{.version = nvmlMemory_v2};
  const nvmlReturn_t result = nvmlDeviceGetMemoryInfo_v2(device, memory != nullptr ? &full : nullptr);
  if (result == NVML_SUCCESS && memory != nullptr) {
    *memory = {.total = full.total, .free = full.free, .used = full.used + full.reserved};
  }
  return result;
}
// NOLINTEND(readability-identifier-naming)
