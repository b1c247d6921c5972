#include "agent/devices/nvml_queries.h"

#include <array>

#include "agent/devices/nvml_links.h"
#include "agent/devices/nvml_mig.h"

namespace gpuslice::agent {
namespace {

// NVML gives only the cores. The rest follows from the compute capability, by CUDA's programming guide.
std::int64_t QueryThreads(const Library& nvml, nvmlDevice_t device) {
  unsigned cores = 0;
  int major = 0;
  int minor = 0;
  if (NVML_CALL(nvml, nvmlDeviceGetNumGpuCores, device, &cores) != NVML_SUCCESS ||
      NVML_CALL(nvml, nvmlDeviceGetCudaComputeCapability, device, &major, &minor) != NVML_SUCCESS)
    return 0;
  const int capability = (10 * major) + minor;
  const std::int64_t processors = cores / (capability == 60 || major == 7 || capability == 80 ? 64 : 128);
  if (capability == 75) return processors * 1024;
  return processors * ((major == 8 && minor > 0) || major >= 11 ? 1536 : 2048);
}

// On a machine with NVSwitches, CUDA does not start until the Fabric Manager has registered the card. A
// registration that has completed with an error leaves some cards usable, so only waiting counts.
bool AwaitsFabric(const Library& nvml, nvmlDevice_t device) {
  nvmlGpuFabricInfoV_t fabric{.version = nvmlGpuFabricInfo_v2};  // The oldest version, which is a prefix.
  return NVML_CALL(nvml, nvmlDeviceGetGpuFabricInfoV, device, &fabric) == NVML_SUCCESS &&
         (fabric.state == NVML_GPU_FABRIC_STATE_NOT_STARTED ||
          fabric.state == NVML_GPU_FABRIC_STATE_IN_PROGRESS);
}

CardReport::Mode QueryMode(const Library& nvml, nvmlDevice_t device) {
  using enum CardReport::Mode;
  unsigned mig = NVML_DEVICE_MIG_DISABLE;
  unsigned pending_mig = 0;
  if (NVML_CALL(nvml, nvmlDeviceGetMigMode, device, &mig, &pending_mig) == NVML_SUCCESS &&
      mig == NVML_DEVICE_MIG_ENABLE)
    return kMig;
  nvmlComputeMode_t mode = NVML_COMPUTEMODE_DEFAULT;
  if (NVML_CALL(nvml, nvmlDeviceGetComputeMode, device, &mode) == NVML_SUCCESS &&
      mode != NVML_COMPUTEMODE_DEFAULT)
    return mode == NVML_COMPUTEMODE_PROHIBITED ? kProhibited : kExclusive;
  return AwaitsFabric(nvml, device) ? kNoFabric : kShareable;
}

CardReport::Action QueryRecoveryAction(const Library& nvml, nvmlDevice_t device) {
  using enum CardReport::Action;
  nvmlFieldValue_t field{.fieldId = NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
                         .nvmlReturn = NVML_ERROR_NOT_SUPPORTED};
  if (NVML_CALL(nvml, nvmlDeviceGetFieldValues, device, 1, &field) != NVML_SUCCESS ||
      field.nvmlReturn != NVML_SUCCESS)
    return kUnknown;
  if (field.value.uiVal == NVML_GPU_RECOVERY_ACTION_NONE) return kNone;
  return field.value.uiVal == NVML_GPU_RECOVERY_ACTION_NODE_REBOOT ? kReboot : kReset;
}

bool HasFailedToRemap(const Library& nvml, nvmlDevice_t device) {
  unsigned unused = 0;
  unsigned has_failed = 0;
  return NVML_CALL(nvml, nvmlDeviceGetRemappedRows, device, &unused, &unused, &unused, &has_failed) ==
             NVML_SUCCESS &&
         has_failed != 0;
}

}  // namespace

nvmlReturn_t QueryMemory(const Library& nvml, nvmlDevice_t device,
                         std::optional<CardReport::Memory>& figures) {
  nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
  nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetMemoryInfo_v2, device, &memory);
  if (result == NVML_ERROR_FUNCTION_NOT_FOUND) {  // Drivers before 510 do not tell their reserve.
    nvmlMemory_t plain{};
    result = NVML_CALL(nvml, nvmlDeviceGetMemoryInfo, device, &plain);
    memory = {.total = plain.total, .free = plain.free};
  }
  if (result != NVML_SUCCESS) return result == NVML_ERROR_NOT_SUPPORTED ? NVML_SUCCESS : result;
  const auto bytes = [](unsigned long long count) { return Bytes(static_cast<std::int64_t>(count)); };
  // nvml.h says that `used` includes the reserve, and on an H200 it does not.
  figures = {.total = bytes(memory.total),
             .reserved = bytes(memory.reserved),
             .used = bytes(memory.total) - bytes(memory.reserved) - bytes(memory.free)};
  return result;
}

std::string UuidOf(const Library& nvml, nvmlDevice_t device) {
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> uuid{};
  return NVML_CALL(nvml, nvmlDeviceGetUUID, device, uuid.data(), unsigned{uuid.size()}) == NVML_SUCCESS
             ? uuid.data()
             : "";
}

CardReport QueryCard(const Library& nvml, nvmlDevice_t device, int index) {
  CardReport report{.index = index, .uuid = UuidOf(nvml, device)};
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE> model{};
  nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetName, device, model.data(), unsigned{model.size()});
  if (result == NVML_SUCCESS) report.mode = QueryMode(nvml, device);
  // A card in MIG mode tells its memory only to a privileged caller.
  if (result == NVML_SUCCESS && report.mode != CardReport::Mode::kMig)
    result = QueryMemory(nvml, device, report.memory);
  if (result != NVML_SUCCESS) return {.index = index, .failure = nvml.Explain(result)};
  if (report.uuid.empty()) return {.index = index, .failure = "it has no UUID"};
  auto minor = static_cast<unsigned>(index);
  report.minor = NVML_CALL(nvml, nvmlDeviceGetMinorNumber, device, &minor) == NVML_SUCCESS
                     ? static_cast<int>(minor)
                     : index;
  report.model = model.data();
  if (nvmlUtilization_t rates{};
      NVML_CALL(nvml, nvmlDeviceGetUtilizationRates, device, &rates) == NVML_SUCCESS)
    report.busy_percent = static_cast<int>(std::min(rates.gpu, 100U));
  report.threads = QueryThreads(nvml, device);
  report.recovery_action = QueryRecoveryAction(nvml, device);
  report.has_failed_to_remap = HasFailedToRemap(nvml, device);
  report.numa_node = QueryNumaNode(nvml, device);
  if (report.mode == CardReport::Mode::kMig) {
    report.mig_devices = QueryMigDevices(nvml, device);
    report.mig_profiles = QueryMigProfiles(nvml, device);
  }
  return report;
}

}  // namespace gpuslice::agent
