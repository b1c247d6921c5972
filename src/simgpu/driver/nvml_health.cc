// The stand-in NVML's events, and what it tells of a card's modes and faults.
#include <unistd.h>

#include <span>

#include "simgpu/driver/nvml_state.h"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
using namespace gpuslice::simgpu;

struct nvmlEventSet_st {
  std::vector<nvmlDevice_t> devices;
  std::size_t next_fault = ReadFaults().size();  // Earlier ones are never delivered.
  bool is_undefined = false;
};

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* currentMode, unsigned* pendingMode) {
  return AskCard(device, currentMode != nullptr && pendingMode != nullptr, [&](const Condition& condition) {
    *currentMode = *pendingMode =
        condition.quirk == Quirk::kMig ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t* mode) {
  return AskCard(device, mode != nullptr, [&](const Condition& condition) {
    *mode = NVML_COMPUTEMODE_DEFAULT;
    if (condition.quirk == Quirk::kExclusive) *mode = NVML_COMPUTEMODE_EXCLUSIVE_PROCESS;
    if (condition.quirk == Quirk::kProhibited) *mode = NVML_COMPUTEMODE_PROHIBITED;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* gpuFabricInfo) {
  return AskCard(device, gpuFabricInfo != nullptr, [&](const Condition& condition) {
    const bool waits = condition.quirk == Quirk::kNoFabric;
    if (!waits && ModelNamed(device->card.model).major < 9) return NVML_ERROR_NOT_SUPPORTED;
    gpuFabricInfo->state = waits ? NVML_GPU_FABRIC_STATE_IN_PROGRESS : NVML_GPU_FABRIC_STATE_COMPLETED;
    gpuFabricInfo->status = NVML_SUCCESS;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int valuesCount, nvmlFieldValue_t* values) {
  return AskCard(device, values != nullptr && valuesCount > 0, [&](const Condition& condition) {
    for (nvmlFieldValue_t& field : std::span(values, static_cast<std::size_t>(valuesCount))) {
      const bool is_known = field.fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION && DriverVersion() >= 565;
      field.nvmlReturn = is_known ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
      field.valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
      field.value.uiVal = is_known ? static_cast<unsigned>(condition.recovery_action) : 0;
    }
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* corrRows, unsigned* uncRows,
                                       unsigned* isPending, unsigned* failureOccurred) {
  const bool arguments_given =
      corrRows != nullptr && uncRows != nullptr && isPending != nullptr && failureOccurred != nullptr;
  return AskCard(device, arguments_given, [&](const Condition& condition) {
    if (ModelNamed(device->card.model).major < 8) return NVML_ERROR_NOT_SUPPORTED;
    *corrRows = *uncRows = *isPending = 0;
    *failureOccurred = condition.has_failed_to_remap ? 1 : 0;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  return AnswerNvml(set != nullptr, [&](Nvml&) {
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
  return AskCard(device, set != nullptr, [&](const Condition& condition) {
    if (condition.quirk == Quirk::kNoEvents) {
      set->is_undefined = true;
      return NVML_ERROR_UNKNOWN;
    }
    if ((eventTypes & nvmlEventTypeXidCriticalError) != 0) set->devices.push_back(device);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* data, unsigned timeoutms) {
  constexpr unsigned kStep = 100;
  if (set == nullptr || data == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  for (unsigned waited = 0;; waited += kStep) {
    for (const std::vector<Fault> faults = ReadFaults(); set->next_fault < faults.size();) {
      const Fault& fault = faults[set->next_fault++];
      const auto device = std::ranges::find(set->devices, fault.card, &nvmlDevice_st::physical);
      if (fault.word != "xid" || device == set->devices.end() || set->is_undefined) continue;
      *data = {.device = *device,
               .eventType = nvmlEventTypeXidCriticalError,
               .eventData = fault.number,
               .gpuInstanceId = fault.gpu_instance,
               .computeInstanceId = fault.gpu_instance != UINT32_MAX ? 0 : UINT32_MAX};
      return NVML_SUCCESS;
    }
    const auto is_lost = [](nvmlDevice_t device) { return ConditionOf(*device).quirk == Quirk::kLost; };
    if (std::ranges::any_of(set->devices, is_lost)) return NVML_ERROR_GPU_IS_LOST;
    if (waited >= timeoutms) return NVML_ERROR_TIMEOUT;
    usleep(1000 * std::min(kStep, timeoutms - waited));
  }
}
// NOLINTEND(readability-identifier-naming)
