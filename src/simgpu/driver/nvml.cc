// A stand-in for libnvidia-ml.so.1 with the calls that gpuslice makes. It follows what real cards do:
// the total includes the driver's reserve, and the first memory call counts that reserve as used.
#include <pthread.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <mutex>

#include "share/nvidia.h"
#include "simgpu/driver/faults.h"
#include "simgpu/driver/machine.h"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
struct nvmlDevice_st : gpuslice::simgpu::Device {};

struct nvmlEventSet_st {
  std::vector<nvmlDevice_t> devices;
  std::size_t next_fault = gpuslice::simgpu::ReadFaults().size();  // Earlier ones are never delivered.
};

namespace {

using gpuslice::simgpu::Quirk;

constexpr unsigned long long kReserve = 615ULL << 20;  // As on an H200.

struct Driver {
  std::mutex mutex;
  int users = 0;
  std::vector<nvmlDevice_st> devices;
  gpuslice::simgpu::PhysicalCount count;
};

Driver& TheDriver() {
  // Never destroyed, since a thread can call it while the program exits.
  static Driver* driver = [] {
    // In a child of fork, the thread that held the mutex does not exist.
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&TheDriver().mutex); });
    return new Driver;
  }();
  return *driver;
}

// Runs `query` if the driver is up and the arguments are there.
template <class Query>
nvmlReturn_t Answer(bool arguments_given, Query query) {
  Driver& driver = TheDriver();
  const std::scoped_lock lock(driver.mutex);
  if (driver.users == 0) return NVML_ERROR_UNINITIALIZED;
  return arguments_given ? query(driver) : NVML_ERROR_INVALID_ARGUMENT;
}

bool HasFallenOff(const nvmlDevice_st& device) {
  return device.card.quirk == Quirk::kLost || gpuslice::simgpu::IsLost(device.position);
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
    driver.devices.clear();
    for (const simgpu::Device& device : simgpu::FindDevices()) driver.devices.push_back({device});
    if (driver.devices.empty()) return NVML_ERROR_DRIVER_NOT_LOADED;
  }
  ++driver.users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }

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
    if (HasFallenOff(driver.devices[index])) return NVML_ERROR_GPU_IS_LOST;
    *device = &driver.devices[index];
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  return Answer(uuid != nullptr && device != nullptr, [&](Driver& driver) {
    const auto found = std::ranges::find(driver.devices, uuid, &nvmlDevice_st::uuid);
    if (found == driver.devices.end()) return NVML_ERROR_NOT_FOUND;
    if (HasFallenOff(*found)) return NVML_ERROR_GPU_IS_LOST;
    *device = &*found;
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
  return Answer(device != nullptr && memory != nullptr, [&](Driver& driver) {
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (HasFallenOff(*device)) return NVML_ERROR_GPU_IS_LOST;
    if (device->card.quirk == Quirk::kUnified) return NVML_ERROR_NOT_SUPPORTED;
    const auto usable = static_cast<unsigned long long>(device->card.size.count());
    const unsigned long long used = std::min<unsigned long long>(driver.count.Used(*device), usable);
    *memory = {.version = memory->version,
               .total = usable + kReserve,
               .reserved = kReserve,
               .free = usable - used,
               .used = used};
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

// It lists the processes of the caller's PID namespace. GPUSLICE_SIM_HOST_PIDS makes it an older driver,
// whose PIDs mean nothing in a container.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* infoCount,
                                                     nvmlProcessInfo_t* infos) {
  namespace simgpu = gpuslice::simgpu;
  return Answer(device != nullptr && infoCount != nullptr, [&](Driver& driver) {
    const unsigned room = infos != nullptr ? *infoCount : 0;
    const unsigned offset = simgpu::VariableOr("GPUSLICE_SIM_HOST_PIDS", nullptr) != nullptr ? 1U << 22 : 0;
    const std::uint64_t space = simgpu::ProcessIdentity() >> 32;
    const std::size_t slots = driver.count.Used(*device) > 0 ? driver.count.ledger().Slots() : 0;
    *infoCount = 0;
    for (std::size_t slot = 0; slot < slots; ++slot) {
      const gpuslice::share::Ledger::Holder holder = driver.count.ledger().HolderAt(slot, device->position);
      if (holder.bytes == 0 || holder.pid >> 32 != space) continue;
      if (*infoCount < room) {
        infos[*infoCount] = {.pid = static_cast<unsigned>(holder.pid) + offset,
                             .usedGpuMemory = holder.bytes};
      }
      ++*infoCount;
    }
    return *infoCount <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
  });
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  return Answer(set != nullptr, [&](Driver&) {
    *set = new nvmlEventSet_st;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
  delete set;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes,
                                      nvmlEventSet_t set) {
  return Answer(device != nullptr && set != nullptr, [&](Driver&) {
    if ((eventTypes & nvmlEventTypeXidCriticalError) != 0) set->devices.push_back(device);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* data, unsigned timeoutms) {
  using gpuslice::simgpu::Fault;
  if (set == nullptr || data == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  for (const std::vector<Fault> faults = gpuslice::simgpu::ReadFaults(); set->next_fault < faults.size();) {
    const Fault& fault = faults[set->next_fault++];
    const auto device = std::ranges::find(set->devices, fault.card, &nvmlDevice_st::position);
    if (fault.kind != Fault::Kind::kXid || device == set->devices.end()) continue;
    *data = {.device = *device, .eventType = nvmlEventTypeXidCriticalError, .eventData = fault.xid};
    return NVML_SUCCESS;
  }
  usleep(1000 * timeoutms);
  return NVML_ERROR_TIMEOUT;
}

// The most that was ever taken on the card at once, for tests.
extern "C" std::uint64_t simgpuPeakBytes(nvmlDevice_t device) {
  std::uint64_t peak = 0;
  Answer(device != nullptr, [&](Driver& driver) {
    if (driver.count.Open(false)) peak = driver.count.ledger().Peak(device->position);
    return NVML_SUCCESS;
  });
  return peak;
}
// NOLINTEND(readability-identifier-naming)
