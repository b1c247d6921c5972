// Stream-ordered allocation.
#include "simgpu/driver/streams.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.
using namespace gpuslice::simgpu;

namespace {

void Trim(CUmemPoolHandle_st& pool, std::uint64_t keep) {
  Resize(pool.device, pool.reserved,
         std::min(pool.reserved, RoundUp(std::max(pool.used + pool.unsynchronized, keep), kPoolStep)));
}

CUresult AllocateFromPool(CUdeviceptr* pointer, std::uint64_t size, CUmemoryPool given, CUstream handle) {
  WaitForGpu();
  return AnswerInContext(pointer != nullptr && size > 0, [&](State& state, CUctx_st&) {
    const CUstream_st& stream = *StreamOf(handle);
    CUmemPoolHandle_st& pool = *(given != nullptr ? given : GpuAt(stream.context->device).current_pool);
    if (stream.capture != nullptr) {
      CUDA_MEM_ALLOC_NODE_PARAMS memory{.bytesize = size};
      memory.poolProps.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
      memory.poolProps.location.id = pool.device;
      AddAllocationNode(*stream.capture, memory);
      *pointer = memory.dptr;
      return CUDA_SUCCESS;
    }
    const std::uint64_t bytes = RoundUp(size, 512);
    std::uint64_t wanted = std::max(pool.reserved, RoundUp(pool.used + bytes, kPoolStep));
    if (wanted > pool.reserved && NumberOr("GPUSLICE_SIM_POOLS_NEVER_REMAP", 0) != 0)
      wanted = pool.reserved + RoundUp(bytes, kPoolStep);
    if (!Resize(pool.device, pool.reserved, wanted)) return CUDA_ERROR_OUT_OF_MEMORY;
    pool.used += bytes;
    pool.unsynchronized -= std::min(pool.unsynchronized, bytes);
    const CUdeviceptr address = *pointer = state.addresses.Take(RoundUp(bytes, kPage));
    state.allocations[address] = {.end = [&state, &pool, address, bytes](bool is_asynchronous) {
      state.addresses.Give(address, RoundUp(bytes, kPage));
      pool.used -= bytes;
      if (is_asynchronous) pool.unsynchronized += bytes;
      if (pool.is_destroyed && pool.used == 0) Resize(pool.device, pool.reserved, 0);
    }};
    return CUDA_SUCCESS;
  });
}

template <class Call>
CUresult AnswerOutsideCapture(bool is_valid, Call call) {
  return Answer(is_valid,
                [&](State&) { return RuinCaptures() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : call(); });
}

}  // namespace

void gpuslice::simgpu::ReleasePoolMemory() {
  for (CUmemPoolHandle_st& pool : TheState().pools) {
    pool.unsynchronized = 0;
    if (!pool.is_destroyed) Trim(pool, pool.threshold);
  }
}

CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t size, CUstream stream) {
  return AllocateFromPool(pointer, size, nullptr, stream);
}
CUresult cuMemAllocAsync_ptsz(CUdeviceptr* pointer, size_t size, CUstream stream) {
  return AllocateFromPool(pointer, size, nullptr, PerThread(stream));
}
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* pointer, size_t size, CUmemoryPool pool, CUstream stream) {
  return AllocateFromPool(pointer, size, pool, stream);
}
CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr* pointer, size_t size, CUmemoryPool pool, CUstream stream) {
  return AllocateFromPool(pointer, size, pool, PerThread(stream));
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  return AnswerInContext(true, [&](State&, CUctx_st&) {
    if (StreamOf(stream)->capture == nullptr) return EndAllocation(pointer, true);
    return AddFreeNode(*StreamOf(stream)->capture, pointer) != nullptr ? CUDA_SUCCESS
                                                                       : CUDA_ERROR_INVALID_VALUE;
  });
}
CUresult cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream) {
  return cuMemFreeAsync(pointer, PerThread(stream));
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return Answer(pool != nullptr && IsDevice(device), [&](State&) { *pool = GpuAt(device).default_pool; });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return Answer(pool != nullptr && IsDevice(device), [&](State&) { *pool = GpuAt(device).current_pool; });
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  return Answer(pool != nullptr && IsDevice(device), [&](State&) { GpuAt(device).current_pool = pool; });
}

CUresult cuMemPoolCreate(CUmemoryPool* made, const CUmemPoolProps* properties) {
  return Answer(made != nullptr && properties != nullptr, [&](State& state) {
    const CUdevice device = DeviceAt(properties->location);
    if (device != kHost && !IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
    *made = &state.pools.emplace_back(CUmemPoolHandle_st{.device = device});
    return CUDA_SUCCESS;
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  WaitForGpu();
  return Answer(pool != nullptr && !pool->is_destroyed, [&](State& state) {
    if (std::ranges::contains(state.gpus, pool, &Gpu::default_pool)) return CUDA_ERROR_INVALID_VALUE;
    for (Gpu& gpu : state.gpus) {
      if (gpu.current_pool == pool) gpu.current_pool = gpu.default_pool;
    }
    pool->is_destroyed = true;
    if (pool->used == 0) Resize(pool->device, pool->reserved, 0);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
  WaitForGpu();
  return AnswerOutsideCapture(pool != nullptr, [&] {
    Trim(*pool, keep);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return Answer(pool != nullptr && value != nullptr, [&](State&) {
    if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) pool->threshold = *static_cast<cuuint64_t*>(value);
  });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return AnswerOutsideCapture(pool != nullptr && value != nullptr, [&] {
    auto& bytes = *static_cast<cuuint64_t*>(value);
    switch (attribute) {
      case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
        bytes = pool->reserved;
        return CUDA_SUCCESS;
      case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
        bytes = pool->used;
        return CUDA_SUCCESS;
      case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        bytes = pool->threshold;
        return CUDA_SUCCESS;
      default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
