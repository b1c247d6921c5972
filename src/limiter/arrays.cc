#include "limiter/blocks.h"
#include "limiter/card_usage.h"
#include "limiter/contexts.h"
#include "limiter/physical.h"

namespace gpuslice::limiter {
namespace {

// For drivers before 11.6. It takes rows to be padded as pitched memory's are, and an unknown format to be
// wide.
std::uint64_t EstimateArray(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  std::uint64_t element = 4;
  if (shape.Format == CU_AD_FORMAT_UNSIGNED_INT8 || shape.Format == CU_AD_FORMAT_SIGNED_INT8) element = 1;
  if (shape.Format == CU_AD_FORMAT_UNSIGNED_INT16 || shape.Format == CU_AD_FORMAT_SIGNED_INT16 ||
      shape.Format == CU_AD_FORMAT_HALF)
    element = 2;
  const bool has_layers = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  std::uint64_t bytes = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 64U); ++level) {
    const auto halved = [&](std::uint64_t length) { return std::max<std::uint64_t>(length >> level, 1); };
    const std::uint64_t row = RoundUp(Times(halved(shape.Width), element * shape.NumChannels), 512);
    bytes += Times(Times(row, halved(shape.Height)),
                   has_layers ? std::max<std::uint64_t>(shape.Depth, 1) : halved(shape.Depth));
  }
  return bytes;
}

// The driver gives the size only of an array that has no memory yet, so such a twin is made and asked.
// `levels` is 0 for an array with no mipmaps.
std::uint64_t SizeOfArray(CUDA_ARRAY3D_DESCRIPTOR shape, unsigned levels) {
  // These get their memory from cuMemCreate, which is charged.
  if ((shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) return 0;
  CUDA_ARRAY_MEMORY_REQUIREMENTS needs{};
  CUdevice device = 0;
  CUarray array = nullptr;
  CUmipmappedArray mipmap = nullptr;
  shape.Flags |= CUDA_ARRAY3D_DEFERRED_MAPPING;
  DRIVER(cuCtxGetDevice)(&device);
  if (levels == 0 && DRIVER(cuArray3DCreate_v2)(&array, &shape) == CUDA_SUCCESS) {
    DRIVER(cuArrayGetMemoryRequirements)(&needs, array, device);
    DRIVER(cuArrayDestroy)(array);
  } else if (levels > 0 && DRIVER(cuMipmappedArrayCreate)(&mipmap, &shape, levels) == CUDA_SUCCESS) {
    DRIVER(cuMipmappedArrayGetMemoryRequirements)(&needs, mipmap, device);
    DRIVER(cuMipmappedArrayDestroy)(mipmap);
  }
  return needs.size > 0 ? needs.size : EstimateArray(shape, levels);
}

template <class Descriptor>
CUDA_ARRAY3D_DESCRIPTOR ShapeOf(const Descriptor& given) {
  if constexpr (requires { given.Depth; }) {
    return {.Width = given.Width,
            .Height = given.Height,
            .Depth = given.Depth,
            .Format = given.Format,
            .NumChannels = given.NumChannels,
            .Flags = given.Flags};
  } else {
    return {.Width = given.Width,
            .Height = given.Height,
            .Format = given.Format,
            .NumChannels = given.NumChannels};
  }
}

template <class Handle, class Descriptor>
CUresult CreateArray(const Call& forward, const Handle* handle, const Descriptor* given,
                     unsigned levels = 0) {
  if (handle == nullptr || given == nullptr) return forward();
  std::uint64_t key = 0;
  const auto create = [&] {
    const CUresult result = forward();
    if (result == CUDA_SUCCESS) key = KeyOf(*handle);
    return result;
  };
  return AllocateArray(create, key, SizeOfArray(ShapeOf(*given), levels));
}

CUresult DestroyArray(const Call& forward, std::uint64_t key) {
  const CUresult result = Free(forward, records.arrays, key);
  const Lock lock;
  if (result == CUDA_SUCCESS) UnmapArray(key);
  return result;
}

}  // namespace
}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
HOOK(cuArrayCreate, (CUarray * pHandle, const CUDA_ARRAY_DESCRIPTOR_v1* pAllocateArray),
     (pHandle, pAllocateArray), CreateArray(forward, pHandle, pAllocateArray))
HOOK(cuArrayCreate_v2, (CUarray * pHandle, const CUDA_ARRAY_DESCRIPTOR* pAllocateArray),
     (pHandle, pAllocateArray), CreateArray(forward, pHandle, pAllocateArray))
HOOK(cuArray3DCreate, (CUarray * pHandle, const CUDA_ARRAY3D_DESCRIPTOR_v1* pAllocateArray),
     (pHandle, pAllocateArray), CreateArray(forward, pHandle, pAllocateArray))
HOOK(cuArray3DCreate_v2, (CUarray * pHandle, const CUDA_ARRAY3D_DESCRIPTOR* pAllocateArray),
     (pHandle, pAllocateArray), CreateArray(forward, pHandle, pAllocateArray))
HOOK(cuMipmappedArrayCreate,
     (CUmipmappedArray * pHandle, const CUDA_ARRAY3D_DESCRIPTOR* pMipmappedArrayDesc,
      unsigned numMipmapLevels),
     (pHandle, pMipmappedArrayDesc, numMipmapLevels),
     CreateArray(forward, pHandle, pMipmappedArrayDesc, std::max(numMipmapLevels, 1U)))
HOOK(cuArrayDestroy, (CUarray hArray), (hArray), DestroyArray(forward, KeyOf(hArray)))
HOOK(cuMipmappedArrayDestroy, (CUmipmappedArray hMipmappedArray), (hMipmappedArray),
     DestroyArray(forward, KeyOf(hMipmappedArray)))
// NOLINTEND(readability-identifier-naming)
