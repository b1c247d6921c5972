// Frameworks size themselves by these figures, and nvidia-smi shows them.
#include <utility>

#include "limiter/card_usage.h"
#include "limiter/contexts.h"
#include "limiter/control.h"
#include "limiter/nvml_usage.h"

namespace gpuslice::limiter {
namespace {

// A card that was not given keeps its total, by which programs divide.
bool ReportsShare(Card card) {
  return TheLimits().enforces && TheLimits().reports_share && card < TheLimits().count;
}

template <class Size>
void CapTotal(Card card, Size* total) {
  if (total == nullptr || !ReportsShare(card)) return;
  *total = static_cast<Size>(std::min<std::uint64_t>(*total, ShareOn(card)));
}

template <class Size>
void CapFigures(Card card, Size* free, Size* total) {
  if (card == kNoCard) return;
  const std::uint64_t room = MeasureRoom(card);
  if (free != nullptr && TheLimits().enforces)
    *free = static_cast<Size>(std::min<std::uint64_t>(*free, room));
  CapTotal(card, total);
}

// vLLM and others take nine tenths of the total, and expect that much to be free once their context exists.
// On a whole card it is, but not in a small share. So the context is left out of the total. What the process
// loads later is not, because such programs watch the difference of the two figures.
template <class Size>
void ReportToCuda(Size* free, Size* total) {
  const Card card = CurrentContext().card;
  CapFigures(card, free, total);
  if (total == nullptr || !ReportsShare(card)) return;
  CardUsage& usage = records.usages[card];
  const std::uint64_t overhead = std::min(usage.overhead.value_or(usage.hidden), usage.hidden);
  usage.overhead = overhead;
  const std::uint64_t rest = std::max(Less(ShareOn(card), overhead), kPage);
  *total = static_cast<Size>(std::min<std::uint64_t>(*total, rest));
}

// With a broken limit cuInit fails, so nothing can be allocated whatever NVML says.
template <class Memory>
nvmlReturn_t ReportToNvml(nvmlReturn_t (*function)(nvmlDevice_t, Memory*), nvmlDevice_t device,
                          Memory* memory) {
  LoadNvml();
  if (in_hook) return function(device, memory);
  in_hook = true;
  const nvmlReturn_t result = function(device, memory);
  if (result == NVML_SUCCESS && OpenContainer(Need::kToRead) && TheLimits().enforces) {
    const Lock lock;
    const Card card = share::FindCard(TheLimits(), UuidOf(device));
    // The program may shut its own NVML down, so its handle is used for this one reading.
    nvmlDevice_t own_device = std::exchange(records.usages[card].nvml_device, device);
    const unsigned long long whole = memory->total;
    CapFigures(card, &memory->free, &memory->total);
    if (records.usages[card].nvml_device == device) records.usages[card].nvml_device = own_device;
    memory->used = memory->total - memory->free;
    if constexpr (requires { memory->reserved; }) {
      if (memory->total < whole) memory->reserved = 0;
      memory->used = Less(memory->used, memory->reserved);
    }
  }
  in_hook = false;
  return result;
}

}  // namespace
}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
HOOK(cuDeviceTotalMem, (unsigned* bytes, CUdevice dev), (bytes, dev),
     Afterwards(forward(), [&] { CapTotal(CardOf(dev), bytes); }))
HOOK(cuDeviceTotalMem_v2, (size_t* bytes, CUdevice dev), (bytes, dev),
     Afterwards(forward(), [&] { CapTotal(CardOf(dev), bytes); }))
HOOK(cuMemGetInfo, (unsigned* free, unsigned* total), (free, total),
     Afterwards(forward(), [&] { ReportToCuda(free, total); }))
HOOK(cuMemGetInfo_v2, (size_t* free, size_t* total), (free, total),
     Afterwards(forward(), [&] { ReportToCuda(free, total); }))

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return gpuslice::limiter::ReportToNvml(DRIVER(nvmlDeviceGetMemoryInfo), device, memory);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  return gpuslice::limiter::ReportToNvml(DRIVER(nvmlDeviceGetMemoryInfo_v2), device, memory);
}
// NOLINTEND(readability-identifier-naming)
