// Virtual memory management.
#include <span>

#include "simgpu/driver/state.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.
using namespace gpuslice::simgpu;
using Handle = CUmemGenericAllocationHandle;

class gpuslice::simgpu::Physical {
 public:
  Physical(CUdevice device, std::uint64_t bytes) : device_(device), bytes_(bytes) {}
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;
  ~Physical() { Give(device_, bytes_); }

 private:
  CUdevice device_;
  std::uint64_t bytes_;
};

namespace {

void AddHandle(State& state, Handle* handle, std::shared_ptr<Physical> memory) {
  *handle = KeyOf(memory.get());
  state.handles.emplace(*handle, std::move(memory));
}

CUresult Map(State& state, std::uint64_t space, std::uint64_t start, std::uint64_t bytes, Handle handle) {
  const auto found = state.handles.find(handle);
  if (found == state.handles.end()) return CUDA_ERROR_INVALID_VALUE;
  state.mappings[{space, start}] = {.bytes = bytes, .memory = found->second};
  return CUDA_SUCCESS;
}

CUresult Unmap(State& state, std::uint64_t space, std::uint64_t start, std::uint64_t bytes) {
  const auto first = state.mappings.lower_bound({space, start});
  const auto end = state.mappings.lower_bound({space, start + bytes});
  if (first == end) return CUDA_ERROR_INVALID_VALUE;
  state.mappings.erase(first, end);
  return CUDA_SUCCESS;
}

CUresult AddEmptyHandle(Handle* handle) {
  return Answer(handle != nullptr,
                [&](State& state) { AddHandle(state, handle, std::make_shared<Physical>(kHost, 0)); });
}

}  // namespace

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* /*where*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return Answer(granularity != nullptr, [&](State&) { *granularity = kPage; });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t /*alignment*/, CUdeviceptr /*wish*/,
                             unsigned long long /*flags*/) {
  return Answer(address != nullptr && size > 0 && size % kPage == 0,
                [&](State& state) { *address = state.addresses.Take(size); });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return Answer(true, [&](State& state) { state.addresses.Give(address, size); });
}

CUresult cuMemCreate(Handle* handle, size_t size, const CUmemAllocationProp* where,
                     unsigned long long /*flags*/) {
  WaitForGpu();
  return Answer(handle != nullptr && where != nullptr && size > 0 && size % kPage == 0, [&](State& state) {
    const CUdevice device = DeviceAt(where->location);
    if (device != kHost && !IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
    if (!Take(device, size)) return CUDA_ERROR_OUT_OF_MEMORY;
    AddHandle(state, handle, std::make_shared<Physical>(device, size));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemRelease(Handle handle) {
  WaitForGpu();
  return Answer(true, [&](State& state) {
    const auto found = state.handles.find(handle);
    if (found == state.handles.end()) return CUDA_ERROR_INVALID_VALUE;
    state.handles.erase(found);
    Unmap(state, handle, 0, UINT64_MAX);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t /*offset*/, Handle handle,
                  unsigned long long /*flags*/) {
  WaitForGpu();
  return Answer(true, [&](State& state) {
    return state.mappings.contains({0, address}) ? CUDA_ERROR_INVALID_VALUE
                                                 : Map(state, 0, address, size, handle);
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  WaitForGpu();
  return Answer(true, [&](State& state) { return Unmap(state, 0, address, size); });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t /*size*/, const CUmemAccessDesc* /*access*/,
                        size_t /*count*/) {
  return Answer(true, [&](State& state) {
    return state.mappings.contains({0, address}) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuMemRetainAllocationHandle(Handle* handle, void* address) {
  return Answer(handle != nullptr, [&](State& state) {
    auto found = state.mappings.upper_bound({0, KeyOf(address)});
    if (found == state.mappings.begin()) return CUDA_ERROR_INVALID_VALUE;
    --found;
    if (KeyOf(address) >= found->first.second + found->second.bytes) return CUDA_ERROR_INVALID_VALUE;
    AddHandle(state, handle, found->second.memory);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemImportFromShareableHandle(Handle* handle, void* /*exported*/,
                                        CUmemAllocationHandleType /*type*/) {
  return AddEmptyHandle(handle);
}

// It maps whole arrays.
CUresult cuMemMapArrayAsync(CUarrayMapInfo* list, unsigned count, CUstream /*stream*/) {
  WaitForGpu();
  return Answer(list != nullptr, [&](State& state) {
    for (const CUarrayMapInfo& info : std::span(list, count)) {
      const std::uint64_t array = KeyOf(info.resource.array);
      const CUresult result = info.memOperationType == CU_MEM_OPERATION_TYPE_MAP
                                  ? Map(state, array, 0, 1, info.memHandle.memHandle)
                                  : Unmap(state, array, 0, 1);
      if (result != CUDA_SUCCESS) return result;
    }
    return CUDA_SUCCESS;
  });
}
CUresult cuMemMapArrayAsync_ptsz(CUarrayMapInfo* list, unsigned count, CUstream stream) {
  return cuMemMapArrayAsync(list, count, stream);
}

CUresult cuMulticastCreate(Handle* object, const CUmulticastObjectProp* /*properties*/) {
  return AddEmptyHandle(object);
}

CUresult cuMulticastBindMem(Handle object, size_t offset, Handle memory, size_t /*memory_offset*/,
                            size_t size, unsigned long long /*flags*/) {
  return Answer(true, [&](State& state) { return Map(state, object, offset, size, memory); });
}

CUresult cuMulticastUnbind(Handle object, CUdevice /*device*/, size_t offset, size_t size) {
  WaitForGpu();
  return Answer(true, [&](State& state) { return Unmap(state, object, offset, size); });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
