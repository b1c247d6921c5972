#include "limiter/meter.h"

#include <unistd.h>

#include "limiter/account.h"

namespace gpuslice::limiter {
namespace {

nvmlDevice_t FindMeter(const share::Uuid& uuid) {
  unsigned count = 0;
  if (DRIVER(nvmlDeviceGetCount_v2)(&count) != NVML_SUCCESS) return nullptr;
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    if (DRIVER(nvmlDeviceGetHandleByIndex_v2)(index, &device) == NVML_SUCCESS && UuidOf(device) == uuid)
      return device;
  }
  return nullptr;
}

// Older drivers list processes under the host's PIDs, which match no slot.
std::uint64_t BeyondCharge(Card card, const nvmlProcessInfo_t& process) {
  std::uint64_t charged = 0;
  for (std::size_t slot = 0; slot < TheLedger().Slots(); ++slot) {
    const share::Ledger::Holder holder = TheLedger().HolderAt(slot, card);
    if (holder.pid == process.pid) charged += holder.bytes;
  }
  return charged > 0 ? Less(process.usedGpuMemory, charged) : 0;
}

CUresult StartMeter(CUresult started) {
  if (started != CUDA_SUCCESS) return started;
  if (const Lock lock; records.has_nvml) return started;
  const bool has_nvml = LoadNvml() && DRIVER(nvmlInit_v2)() == NVML_SUCCESS;
  const Lock lock;
  records.has_nvml = has_nvml;
  return started;
}

}  // namespace

share::Uuid UuidOf(nvmlDevice_t device) {
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> text{};
  DRIVER(nvmlDeviceGetUUID)(device, text.data(), unsigned{text.size() - 1});
  return share::ReadUuid(text.data());
}

Reading ReadMeter(Card card) {
  static constinit std::array<nvmlProcessInfo_t, share::LedgerFile::kSlots> processes{};
  Account& account = records.accounts[card];
  if (account.meter == nullptr && records.has_nvml) account.meter = FindMeter(account.uuid);
  if (account.meter == nullptr) return {};
  unsigned count = processes.size();
  const nvmlReturn_t result =
      DRIVER(nvmlDeviceGetComputeRunningProcesses_v3)(account.meter, &count, processes.data());
  if (result != NVML_SUCCESS) {
    return {.own = result == NVML_ERROR_UNKNOWN || result == NVML_ERROR_TIMEOUT ? Reading::kFailed
                                                                                : Reading::kNotListed};
  }
  Reading reading;
  const auto own_pid = static_cast<unsigned>(getpid());
  for (const nvmlProcessInfo_t& process :
       std::span(processes.data(), std::min<std::size_t>(count, processes.size()))) {
    if (process.usedGpuMemory > share::kMostBytes) continue;  // NVML's "not available".
    if (process.pid == own_pid) {
      reading.own = process.usedGpuMemory;
    } else {
      reading.others_hidden += BeyondCharge(card, process);
    }
  }
  return reading;
}

}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
HOOK(cuInit, (unsigned Flags), (Flags), StartMeter(forward()))
// NOLINTEND(readability-identifier-naming)
