#include "limiter/physical.h"

#include <search.h>

#include <utility>

#include "limiter/card_usage.h"
#include "limiter/contexts.h"

// A handle or a range is reused as soon as the driver frees it. So its record goes before such a call, and
// its charge afterwards.
namespace gpuslice::limiter {
namespace {

// Keeps physical memory alive. `space` is 0 for device addresses, else the array or multicast object that it
// is in.
struct Mapping {
  std::uint64_t space = 0;
  std::uint64_t start = 0;
  std::uint64_t end = UINT64_MAX;
  Physical* physical = nullptr;
  Mapping* next = nullptr;  // In a list of those that have been taken out of the tree.
};

// Ranges that overlap are equal, so a search finds one that overlaps.
int CompareMappings(const void* left, const void* right) {
  const auto& a = *static_cast<const Mapping*>(left);
  const auto& b = *static_cast<const Mapping*>(right);
  if (a.space != b.space) return a.space < b.space ? -1 : 1;
  if (a.end <= b.start) return -1;
  return b.end <= a.start ? 1 : 0;
}

Mapping* FindMapping(const Mapping& range) {
  void* node = tfind(&range, &records.mappings, CompareMappings);
  return node != nullptr ? *static_cast<Mapping**>(node) : nullptr;
}

void CreditIfUnused(Physical* physical) {
  if (physical->handles > 0 || physical->mappings > 0) return;
  Credit(physical->card, physical->bytes);
  std::free(physical);
}

Mapping* TakeMappings(const Mapping& range) {
  Mapping* list = nullptr;
  while (Mapping* mapping = FindMapping(range)) {
    tdelete(mapping, &records.mappings, CompareMappings);
    BeginCall(mapping->physical->card);
    mapping->next = std::exchange(list, mapping);
  }
  return list;
}

// Ends those that TakeMappings took, or else puts them back.
void FinishMappings(Mapping* list, bool have_ended) {
  while (list != nullptr) {
    Mapping* mapping = std::exchange(list, list->next);
    EndCall(mapping->physical->card);
    if (!have_ended && FindMapping(*mapping) == nullptr) {
      if (tsearch(mapping, &records.mappings, CompareMappings) == nullptr) std::abort();
      continue;
    }
    --mapping->physical->mappings;
    CreditIfUnused(mapping->physical);
    std::free(mapping);
  }
}

void RemoveMappings(const Mapping& range) { FinishMappings(TakeMappings(range), true); }

CUresult Unmap(const Call& forward, const Mapping& range) {
  const Lock lock;
  Mapping* taken = TakeMappings(range);
  const CUresult result = WithoutLock(forward);
  FinishMappings(taken, result == CUDA_SUCCESS);
  return result;
}

// Imported memory is not known, and is its exporter's to pay for.
void AddMapping(const Mapping& mapping) {
  if (mapping.physical != nullptr) ++mapping.physical->mappings;
  RemoveMappings(mapping);
  if (mapping.physical == nullptr) return;
  auto* kept = Make<Mapping>();
  *kept = mapping;
  if (tsearch(kept, &records.mappings, CompareMappings) == nullptr) std::abort();
}

Physical* PhysicalOf(CUmemGenericAllocationHandle handle) {
  Physical* const* found = records.physicals.Find(handle);
  return found != nullptr ? *found : nullptr;
}

Physical* PhysicalAt(std::uint64_t address) {
  const Mapping* mapping = FindMapping({.start = address, .end = address + 1});
  return mapping != nullptr ? mapping->physical : nullptr;
}

CUresult CreatePhysical(const Call& forward, const CUmemGenericAllocationHandle* handle, std::uint64_t size,
                        const CUmemAllocationProp* where) {
  const Lock lock;
  const Physical made{.card = where != nullptr ? CardAt(where->location) : kNoCard,
                      .bytes = RoundUp(size, kPage),
                      .handles = 1};
  if (!Reserve(made.card, made.bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  BeginCall(made.card);
  const CUresult result = WithoutLock(forward);
  EndCall(made.card);
  Settle(made.card, made.bytes, result == CUDA_SUCCESS ? made.bytes : 0);
  if (result == CUDA_SUCCESS && *handle != 0) *(records.physicals.Put(*handle) = Make<Physical>()) = made;
  return result;
}

void RetainPhysical(CUmemGenericAllocationHandle handle, const void* address) {
  if (Physical* physical = PhysicalAt(KeyOf(address))) ++(records.physicals.Put(handle) = physical)->handles;
}

CUresult ReleasePhysical(const Call& forward, CUmemGenericAllocationHandle handle) {
  if (handle == 0) return forward();
  {
    const Lock lock;
    if (Physical* physical = PhysicalOf(handle)) {
      if (--physical->handles == 0) records.physicals.Erase(handle);
      ++physical->mappings;  // Keeps it alive.
      BeginCall(physical->card);
      const CUresult result = WithoutLock(forward);
      EndCall(physical->card);
      --physical->mappings;
      if (result != CUDA_SUCCESS) ++(records.physicals.Put(handle) = physical)->handles;
      CreditIfUnused(physical);
      return result;
    }
  }
  return Unmap(forward, {.space = handle});  // A multicast object's bindings end with it.
}

// A multicast object has a range of offsets for each device.
Mapping Binding(CUmemGenericAllocationHandle object, CUdevice device, std::uint64_t offset,
                std::uint64_t size) {
  const std::uint64_t start = (KeyOf(device) << 48) + offset;
  return {.space = object, .start = start, .end = start + size};
}

void Bind(CUmemGenericAllocationHandle object, std::uint64_t offset, std::uint64_t size, Physical* physical) {
  if (physical == nullptr || physical->card == kNoCard) return;
  Mapping binding = Binding(object, records.usages[physical->card].device, offset, size);
  binding.physical = physical;
  AddMapping(binding);
}

// A part of a sparse array is told by its description. One that is unmapped in other pieces than it was
// mapped in stays charged until the array ends.
void MapArrays(const CUarrayMapInfo* list, unsigned count) {
  for (const CUarrayMapInfo& info : std::span(list, count)) {
    std::uint64_t part = 0;
    const auto mix = [&](std::initializer_list<std::uint64_t> fields) {
      for (const std::uint64_t field : fields) part = ((part ^ field) + 1) * 0x9E3779B97F4A7C15U;
    };
    if (const auto& tail = info.subresource.miptail;
        info.subresourceType == CU_ARRAY_SPARSE_SUBRESOURCE_TYPE_MIPTAIL) {
      mix({tail.layer, tail.offset, tail.size});
    } else {
      const auto& box = info.subresource.sparseLevel;
      mix({box.level, box.layer, box.offsetX, box.offsetY, box.offsetZ, box.extentWidth, box.extentHeight,
           box.extentDepth});
    }
    const bool maps = info.memOperationType == CU_MEM_OPERATION_TYPE_MAP;
    AddMapping({.space = KeyOf(info.resource.array),
                .start = part / 2,
                .end = (part / 2) + 1,
                .physical = maps ? PhysicalOf(info.memHandle.memHandle) : nullptr});
  }
}

}  // namespace

void UnmapArray(std::uint64_t array) {
  if (array != 0) RemoveMappings({.space = array});
}

}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
using Handle = CUmemGenericAllocationHandle;
HOOK(cuMemCreate, (Handle * handle, size_t size, const CUmemAllocationProp* prop, unsigned long long flags),
     (handle, size, prop, flags), CreatePhysical(forward, handle, size, prop))
HOOK(cuMemRetainAllocationHandle, (Handle * handle, void* addr), (handle, addr),
     Afterwards(forward(), [&] { RetainPhysical(*handle, addr); }))
HOOK(cuMemRelease, (Handle handle), (handle), ReleasePhysical(forward, handle))
HOOK(cuMemMap, (CUdeviceptr ptr, size_t size, size_t offset, Handle handle, unsigned long long flags),
     (ptr, size, offset, handle, flags), Afterwards(forward(), [&] {
       AddMapping({.start = ptr, .end = ptr + size, .physical = PhysicalOf(handle)});
     }))
HOOK(cuMemUnmap, (CUdeviceptr ptr, size_t size), (ptr, size),
     Unmap(forward, {.start = ptr, .end = ptr + size}))
HOOK(cuMemMapArrayAsync, (CUarrayMapInfo * mapInfoList, unsigned count, CUstream hStream),
     (mapInfoList, count, hStream), Afterwards(forward(), [&] { MapArrays(mapInfoList, count); }))
HOOK(cuMemMapArrayAsync_ptsz, (CUarrayMapInfo * mapInfoList, unsigned count, CUstream hStream),
     (mapInfoList, count, hStream), Afterwards(forward(), [&] { MapArrays(mapInfoList, count); }))
HOOK(cuMulticastBindMem,
     (Handle mcHandle, size_t mcOffset, Handle memHandle, size_t memOffset, size_t size,
      unsigned long long flags),
     (mcHandle, mcOffset, memHandle, memOffset, size, flags),
     Afterwards(forward(), [&] { Bind(mcHandle, mcOffset, size, PhysicalOf(memHandle)); }))
HOOK(cuMulticastBindMem_v2,
     (Handle mcHandle, CUdevice dev, size_t mcOffset, Handle memHandle, size_t memOffset, size_t size,
      unsigned long long flags),
     (mcHandle, dev, mcOffset, memHandle, memOffset, size, flags),
     Afterwards(forward(), [&] { Bind(mcHandle, mcOffset, size, PhysicalOf(memHandle)); }))
HOOK(cuMulticastBindAddr,
     (Handle mcHandle, size_t mcOffset, CUdeviceptr memptr, size_t size, unsigned long long flags),
     (mcHandle, mcOffset, memptr, size, flags),
     Afterwards(forward(), [&] { Bind(mcHandle, mcOffset, size, PhysicalAt(memptr)); }))
HOOK(cuMulticastBindAddr_v2,
     (Handle mcHandle, CUdevice dev, size_t mcOffset, CUdeviceptr memptr, size_t size,
      unsigned long long flags),
     (mcHandle, dev, mcOffset, memptr, size, flags),
     Afterwards(forward(), [&] { Bind(mcHandle, mcOffset, size, PhysicalAt(memptr)); }))
HOOK(cuMulticastUnbind, (Handle mcHandle, CUdevice dev, size_t mcOffset, size_t size),
     (mcHandle, dev, mcOffset, size), Unmap(forward, Binding(mcHandle, dev, mcOffset, size)))
// NOLINTEND(readability-identifier-naming)
