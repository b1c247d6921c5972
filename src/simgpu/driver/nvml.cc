// A stand-in for libnvidia-ml.so.1 with the calls that gpuslice makes. It follows what real cards do:
// the total includes the driver's reserve, and the first memory call counts that reserve as used.
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "simgpu/driver/nvml_state.h"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
using namespace gpuslice::simgpu;

namespace {

constexpr unsigned long long kReserve = 615ULL << 20;  // As on an H200.

nvmlReturn_t Attach(nvmlDevice_st& device) {
  if (Reach(device).quirk == Quirk::kLost) return NVML_ERROR_GPU_IS_LOST;
  const char* faults = VariableOr(kFaultsVariable, nullptr);
  if (faults == nullptr || device.attachment >= 0) return NVML_SUCCESS;
  const std::string path = faults + (".card" + std::to_string(device.physical));
  device.attachment = open(path.c_str(), O_CREAT | O_RDONLY | O_CLOEXEC, 0666);
  flock(device.attachment, LOCK_SH);
  return NVML_SUCCESS;
}

nvmlReturn_t AnswerText(nvmlDevice_t device, const std::string& (*field)(nvmlDevice_t), char* buffer,
                        unsigned length) {
  return AnswerNvml(device != nullptr && buffer != nullptr, [&](Nvml&) {
    const std::string& text = field(device);
    if (text.size() >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
    std::memcpy(buffer, text.c_str(), text.size() + 1);
    return NVML_SUCCESS;
  });
}

// The kernel module gave the host's PIDs up to 535.104, and then until 570.133 the ID of the thread that had
// opened the driver.
unsigned ListedId(const PhysicalCount::Client& client) {
  if (DriverVersion() < 535 || VariableOr("GPUSLICE_SIM_HOST_PIDS", nullptr) != nullptr)
    return client.pid + (1U << 22);
  return DriverVersion() < 570 ? client.thread : client.pid;
}

}  // namespace

Nvml& gpuslice::simgpu::TheNvml() {
  // Never destroyed, since a thread can call it while the program exits.
  static Nvml* nvml = [] {
    // In a child of fork, the thread that held the mutex does not exist.
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&TheNvml().mutex); });
    return new Nvml;
  }();
  return *nvml;
}

Condition gpuslice::simgpu::Reach(const Device& device) {
  while (true) {
    const Condition condition = ConditionOf(device);
    if (condition.quirk != Quirk::kHung) return condition;
    usleep(100'000);
  }
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
  Nvml& nvml = TheNvml();
  const std::scoped_lock lock(nvml.mutex);
  if (nvml.users == 0) {
    nvml.devices.clear();
    for (const Device& device : FindDevices()) nvml.devices.push_back({device});
    if (nvml.devices.empty()) return NVML_ERROR_DRIVER_NOT_LOADED;
    // As in a container whose cgroup has been closed to the driver's devices.
    if (std::ranges::contains(ReadFaults(), "no-access", &Fault::word)) return NVML_ERROR_UNKNOWN;
  }
  if ((flags & NVML_INIT_FLAG_NO_ATTACH) == 0) {
    for (nvmlDevice_st& device : nvml.devices) Attach(device);
  }
  ++nvml.users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2() { return nvmlInitWithFlags(0); }

// A call too many is no error.
nvmlReturn_t nvmlShutdown() {
  AnswerNvml(true, [](Nvml& nvml) {
    if (--nvml.users > 0) return NVML_SUCCESS;
    for (const nvmlDevice_st& device : nvml.devices) {
      if (device.attachment >= 0) close(device.attachment);
    }
    return NVML_SUCCESS;
  });
  return NVML_SUCCESS;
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
    case NVML_ERROR_NO_PERMISSION:
      return "Insufficient Permissions";
    case NVML_ERROR_IN_USE:
      return "In use by another client";
    case NVML_ERROR_INSUFFICIENT_RESOURCES:
      return "Insufficient Resources";
    case NVML_ERROR_GPU_IS_LOST:
      return "GPU is lost";
    default:
      return "Unknown Error";
  }
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* deviceCount) {
  return AnswerNvml(deviceCount != nullptr, [&](Nvml& nvml) {
    *deviceCount = static_cast<unsigned>(nvml.devices.size());
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return AnswerNvml(device != nullptr, [&](Nvml& nvml) {
    if (index >= nvml.devices.size()) return NVML_ERROR_INVALID_ARGUMENT;
    const nvmlReturn_t result = Attach(nvml.devices[index]);
    if (result == NVML_SUCCESS) *device = &nvml.devices[index];
    return result;
  });
}

// It starts the other cards as it searches, and fails if any is lost.
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  return AnswerNvml(uuid != nullptr && device != nullptr, [&](Nvml& nvml) {
    for (nvmlDevice_st& each : nvml.devices) {
      if (const nvmlReturn_t result = Attach(each); result != NVML_SUCCESS) return result;
    }
    for (const nvmlDevice_st& each : nvml.devices) {
      for (const Device& part : MigDevicesOf(each)) {
        if (part.uuid != uuid) continue;
        *device = HandleOfMigDevice(part);
        return NVML_SUCCESS;
      }
    }
    const auto found = std::ranges::find(nvml.devices, uuid, &nvmlDevice_st::uuid);
    if (found == nvml.devices.end()) return NVML_ERROR_NOT_FOUND;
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
  return AnswerNvml(device != nullptr && minorNumber != nullptr, [&](Nvml&) {
    *minorNumber = device->card.minor;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  return AskCard(device, major != nullptr && minor != nullptr, [&](const Condition&) {
    *major = ModelNamed(device->card.model).major;
    *minor = ModelNamed(device->card.model).minor;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetNumGpuCores(nvmlDevice_t device, unsigned* numCores) {
  return AskCard(device, numCores != nullptr, [&](const Condition&) {
    const Model& model = ModelNamed(device->card.model);
    *numCores = static_cast<unsigned>(model.processors * model.cores_per_processor);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  return AskCard(device, memory != nullptr, [&](const Condition&) {
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (device->card.quirk == Quirk::kUnified) return NVML_ERROR_NOT_SUPPORTED;
    const auto usable = static_cast<unsigned long long>(device->card.size.count());
    const auto used = std::min<unsigned long long>(TheNvml().count.Used(device->position), usable);
    const unsigned long long reserve = device->instance ? 0 : kReserve;
    *memory = {.version = memory->version,
               .total = usable + reserve,
               .reserved = reserve,
               .free = usable - used,
               .used = used + (NumberOr("GPUSLICE_SIM_USED_HAS_RESERVE", 0) != 0 ? reserve : 0)};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  nvmlMemory_v2_t full{.version = nvmlMemory_v2};
  const nvmlReturn_t result = nvmlDeviceGetMemoryInfo_v2(device, memory != nullptr ? &full : nullptr);
  if (result == NVML_SUCCESS && memory != nullptr) {
    *memory = {.total = full.total, .free = full.free, .used = full.total - full.free};
  }
  return result;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  return AskCard(device, utilization != nullptr, [&](const Condition& condition) {
    if (condition.quirk == Quirk::kMig || device->instance) return NVML_ERROR_NOT_SUPPORTED;
    *utilization = {.gpu = TheNvml().timelines.Read(device->position).BusyPercent()};
    return NVML_SUCCESS;
  });
}

// It lists the processes of the caller's PID namespace.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* infoCount,
                                                     nvmlProcessInfo_t* infos) {
  return AskCard(device, infoCount != nullptr, [&](const Condition&) {
    ++TheNvml().process_queries;
    if (const long delay = NumberOr("GPUSLICE_SIM_QUERY_MICROSECONDS", 0); delay > 0)
      usleep(static_cast<useconds_t>(delay));
    const unsigned room = infos != nullptr ? *infoCount : 0;
    *infoCount = 0;
    for (const PhysicalCount::Client& client : TheNvml().count.ClientsOn(device->position)) {
      if (!client.is_in_our_namespace) continue;
      for (long entries = NumberOr("GPUSLICE_SIM_ENTRIES_PER_PROCESS", 1); entries > 0; --entries) {
        if (*infoCount < room) infos[*infoCount] = {.pid = ListedId(client), .usedGpuMemory = client.bytes};
        ++*infoCount;
      }
    }
    return *infoCount <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
  });
}

// For tests: the most that was ever taken on the card at once, and how often this process has listed
// processes.
extern "C" std::uint64_t simgpuPeakBytes(nvmlDevice_t device) {
  const std::scoped_lock lock(TheNvml().mutex);
  return TheNvml().count.Peak(device->position);
}

// For tests and benchmarks: how long the container's kernels have run on the card.
extern "C" std::uint64_t simgpuMicrosecondsUsed(nvmlDevice_t device, const char* container) {
  const std::scoped_lock lock(TheNvml().mutex);
  return TheNvml().timelines.TimeUsedBy(device->position, container) / 1000;
}

// The first call stops the cards' clock for all processes.
extern "C" void simgpuAdvanceClock(std::uint64_t microseconds) {
  const std::scoped_lock lock(TheNvml().mutex);
  TheNvml().timelines.AdvanceVirtualClock(microseconds * 1000);
}

extern "C" std::uint64_t simgpuProcessQueries() {
  const std::scoped_lock lock(TheNvml().mutex);
  return TheNvml().process_queries;
}
// NOLINTEND(readability-identifier-naming)
