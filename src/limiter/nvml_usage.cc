#include "limiter/nvml_usage.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "limiter/card_usage.h"

namespace gpuslice::limiter {
namespace {

using CountedSlots = std::array<bool, share::UsageLayout::kSlots>;

// The card itself or one of its MIG devices, whose indexes can have gaps. Else null.
nvmlDevice_t FindWithin(nvmlDevice_t card, const share::Uuid& uuid) {
  if (UuidOf(card) == uuid) return card;
  unsigned count = 0;
  if (DRIVER(nvmlDeviceGetMaxMigDeviceCount)(card, &count) != NVML_SUCCESS) return nullptr;
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    if (DRIVER(nvmlDeviceGetMigDeviceHandleByIndex)(card, index, &device) == NVML_SUCCESS &&
        UuidOf(device) == uuid)
      return device;
  }
  return nullptr;
}

nvmlReturn_t FindNvmlDevice(CardUsage& usage) {
  unsigned count = 0;
  if (const nvmlReturn_t result = DRIVER(nvmlDeviceGetCount_v2)(&count); result != NVML_SUCCESS)
    return result;
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    if (DRIVER(nvmlDeviceGetHandleByIndex_v2)(index, &device) != NVML_SUCCESS) continue;
    usage.nvml_device = FindWithin(device, usage.uuid);
    if (usage.nvml_device != nullptr) return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

// Drivers before 535.113 list processes under the host's PIDs, which match no slot. A process can be listed
// several times, each time with all of its memory.
void AddProcess(Card card, const nvmlProcessInfo_t& process, CountedSlots& counted, Reading& reading) {
  std::uint64_t charged = 0;
  for (std::size_t slot = 0; slot < TheLedger().Slots(); ++slot) {
    if (!TheLedger().IsKnownAs(slot, process.pid)) continue;
    const share::UsageFile::Holder holder = TheLedger().HolderAt(slot, card);
    if (holder.is_this_process) {
      reading.own = process.usedGpuMemory;
      return;
    }
    if (!std::exchange(counted[slot], true)) charged += holder.bytes;
  }
  if (charged > 0) reading.others_hidden += Less(process.usedGpuMemory, charged);
}

void WarnOfNewerDriver() {
  int version = 0;
  // A minor version adds calls, which the build's scan of cuda.h has not seen.
  if (DRIVER(cuDriverGetVersion)(&version) != CUDA_SUCCESS || version / 10 <= CUDA_VERSION / 10) return;
  Say("this driver is for CUDA %d.%d, and gpuslice knows the calls of %d.%d; memory that newer calls take "
      "cannot be refused, so upgrade gpuslice when you can",
      version / 1000, version % 1000 / 10, CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
}

CUresult StartNvml(CUresult started) {
  if (started != CUDA_SUCCESS) return started;
  const Lock lock;
  NoteThisThread();
  if (std::exchange(records.has_started, true)) return started;
  WarnOfNewerDriver();
  RestartNvml();
  return started;
}

}  // namespace

share::Uuid UuidOf(nvmlDevice_t device) {
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> text{};
  DRIVER(nvmlDeviceGetUUID)(device, text.data(), unsigned{text.size() - 1});
  return share::ReadUuid(text.data());
}

void NoteThisThread() { TheLedger().NoteThread(static_cast<std::uint64_t>(syscall(SYS_gettid))); }

void RestartNvml() {
  bool has_nvml = false;
  {
    const Unlocked unlocked;
    has_nvml = LoadNvml() && DRIVER(nvmlInit_v2)() == NVML_SUCCESS;
  }
  records.has_nvml = has_nvml;
  for (CardUsage& usage : records.usages) usage.nvml_device = nullptr;
}

Reading ReadNvml(Card card) {
  static constinit std::array<nvmlProcessInfo_t, share::UsageLayout::kSlots> processes{};
  CardUsage& usage = records.usages[card];
  if (usage.nvml_device == nullptr && !records.has_nvml) return {};
  unsigned count = processes.size();
  nvmlReturn_t result = usage.nvml_device != nullptr ? NVML_SUCCESS : FindNvmlDevice(usage);
  if (result == NVML_SUCCESS)
    result = DRIVER(nvmlDeviceGetComputeRunningProcesses_v3)(usage.nvml_device, &count, processes.data());
  if (result == NVML_ERROR_UNINITIALIZED) return {.own = Reading::kFailed, .was_shut_down = true};
  if (result == NVML_ERROR_UNKNOWN || result == NVML_ERROR_TIMEOUT) return {.own = Reading::kFailed};
  if (result != NVML_SUCCESS) return {};
  Reading reading;
  CountedSlots counted{};
  for (const nvmlProcessInfo_t& process :
       std::span(processes.data(), std::min<std::size_t>(count, processes.size()))) {
    // Anything larger is NVML's "not available".
    if (process.usedGpuMemory <= share::kMostBytes) AddProcess(card, process, counted, reading);
  }
  return reading;
}

}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
HOOK(cuInit, (unsigned Flags), (Flags), StartNvml(forward()))
// NOLINTEND(readability-identifier-naming)
