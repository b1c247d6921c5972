// Plain, pitched, managed, array and host memory.
#include <cstdlib>

#include "simgpu/driver/state.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.
using namespace gpuslice::simgpu;

struct CUarray_st {
  std::uint64_t bytes = 0;
  bool is_deferred = false;
};

namespace {

constexpr std::uint64_t kAlignment = 512;

std::uint64_t Product(std::uint64_t a, std::uint64_t b) {
  return a != 0 && b > (std::uint64_t{1} << 56) / a ? std::uint64_t{1} << 56 : a * b;
}

Addresses& RangeOf(CUdeviceptr address) {
  return address >> 40 == 0 ? TheState().legacy_addresses : TheState().addresses;
}

void AddHole(CUctx_st& context, CUdeviceptr address, std::uint64_t bytes) {
  if (bytes == 0) return;
  context.holes.emplace(bytes, address);
  TheState().holes_by_page[address / kPage][address] = bytes;
}

void FreeSmall(CUctx_st& context, CUdeviceptr address, std::uint64_t bytes) {
  State& state = TheState();
  const CUdeviceptr page = address / kPage;
  if (--state.blocks_by_page[page] > 0) {
    AddHole(context, address, bytes);
    return;
  }
  for (const auto& [start, size] : std::exchange(state.holes_by_page[page], {}))
    context.holes.erase({size, start});
  state.addresses.Give(page * kPage, kPage);
  Give(context.device, kPage);
}

// Blocks of up to 1 MiB are packed into pages, each of which is held until its last block goes.
CUdeviceptr AllocateSmall(State& state, CUctx_st& context, std::uint64_t bytes) {
  auto hole = context.holes.lower_bound({bytes, 0});
  if (hole == context.holes.end()) {
    if (!Take(context.device, kPage)) return 0;
    hole = context.holes.emplace(kPage, state.addresses.Take(kPage)).first;
  }
  const std::uint64_t size = hole->first;
  const CUdeviceptr address = hole->second;
  context.holes.erase(hole);
  state.holes_by_page[address / kPage].erase(address);
  AddHole(context, address + bytes, size - bytes);
  ++state.blocks_by_page[address / kPage];
  state.allocations[address] = {
      .owner = &context, .end = [&context, address, bytes](bool) { FreeSmall(context, address, bytes); }};
  return address;
}

CUdeviceptr AllocatePages(Addresses& range, CUctx_st& context, std::uint64_t bytes) {
  if (!Take(context.device, bytes)) return 0;
  const CUdeviceptr address = range.Take(bytes);
  TheState().allocations[address] = {.owner = &context,
                                     .end = [device = context.device, address, bytes](bool) {
                                       RangeOf(address).Give(address, bytes);
                                       Give(device, bytes);
                                     }};
  return address;
}

template <class Pointer>
CUresult Allocate(Pointer* pointer, std::uint64_t size) {
  return AnswerInContext(pointer != nullptr && size > 0, [&](State& state, CUctx_st& context) {
    constexpr bool kIsLegacy = sizeof(Pointer) < sizeof(CUdeviceptr);
    const CUdeviceptr address = size <= kPage / 2 && !kIsLegacy
                                    ? AllocateSmall(state, context, RoundUp(size, kAlignment))
                                    : AllocatePages(kIsLegacy ? state.legacy_addresses : state.addresses,
                                                    context, RoundUp(size, kPage));
    if (address > std::numeric_limits<Pointer>::max()) EndAllocation(address, false);
    if (address == 0 || address > std::numeric_limits<Pointer>::max()) return CUDA_ERROR_OUT_OF_MEMORY;
    *pointer = static_cast<Pointer>(address);
    return CUDA_SUCCESS;
  });
}

template <class Pointer, class Size>
CUresult AllocatePitched(Pointer* pointer, Size* pitch, std::uint64_t width, std::uint64_t height) {
  if (pitch == nullptr) return CUDA_ERROR_INVALID_VALUE;
  // Another card may pad more than an H200.
  const std::uint64_t row = RoundUp(
      width,
      std::max<std::uint64_t>(std::strtoull(VariableOr("GPUSLICE_SIM_PITCH", ""), nullptr, 10), kAlignment));
  const CUresult result = Allocate(pointer, Product(row, height));
  if (result == CUDA_SUCCESS) *pitch = static_cast<Size>(row);
  return result;
}

std::uint64_t BytesOfElement(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  switch (shape.Format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return shape.NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return std::uint64_t{2} * shape.NumChannels;
    default:
      return std::uint64_t{4} * shape.NumChannels;
  }
}

// Arrays are stored in tiles of 64 bytes by 8 rows.
std::uint64_t BytesOfArray(CUDA_ARRAY3D_DESCRIPTOR shape, unsigned levels) {
  std::uint64_t bytes = 0;
  for (unsigned level = 0; level < std::min(levels, 32U); ++level) {
    const std::uint64_t plane =
        Product(RoundUp(Product(std::max<std::size_t>(shape.Width, 1), BytesOfElement(shape)), 64),
                RoundUp(std::max<std::size_t>(shape.Height, 1), 8));
    bytes += Product(plane, std::max<std::size_t>(shape.Depth, 1));
    shape.Width /= 2;
    shape.Height /= 2;
    if ((shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) == 0) shape.Depth /= 2;
  }
  return bytes;
}

CUresult CreateArray(CUarray* made, const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels = 1) {
  return AnswerInContext(made != nullptr && shape.Width > 0, [&](State& state, CUctx_st& context) {
    const CUarray_st array{
        .bytes = BytesOfArray(shape, std::max(levels, 1U)),
        .is_deferred = (shape.Flags & (CUDA_ARRAY3D_DEFERRED_MAPPING | CUDA_ARRAY3D_SPARSE)) != 0};
    const std::uint64_t held = array.is_deferred ? 0 : RoundUp(array.bytes, kPage);
    if (!Take(context.device, held)) return CUDA_ERROR_OUT_OF_MEMORY;
    const auto kept = std::make_shared<CUarray_st>(array);
    *made = kept.get();
    state.allocations[KeyOf(*made)] = {
        .owner = &context, .end = [&state, device = context.device, held, kept](bool) {
          state.mappings.erase(state.mappings.lower_bound({KeyOf(kept.get()), 0}),
                               state.mappings.lower_bound({KeyOf(kept.get()) + 1, 0}));
          Give(device, held);
        }};
    return CUDA_SUCCESS;
  });
}

template <class Descriptor>
CUresult CreateFlat(CUarray* made, const Descriptor* shape) {
  if (shape == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return CreateArray(made, {.Width = shape->Width,
                            .Height = shape->Height,
                            .Format = shape->Format,
                            .NumChannels = shape->NumChannels});
}

CUresult End(std::uint64_t key) {
  return AnswerInContext(true, [&](State&, CUctx_st&) { return EndAllocation(key, false); });
}

CUresult TouchNothing() {
  return AnswerInContext(true, [](State&, CUctx_st&) { return CUDA_SUCCESS; });
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr_v1* pointer, unsigned size) { return Allocate(pointer, size); }
CUresult cuMemAlloc_v2(CUdeviceptr* pointer, size_t size) { return Allocate(pointer, size); }
CUresult cuMemAllocManaged(CUdeviceptr* pointer, size_t size, unsigned /*flags*/) {
  return Allocate(pointer, size);
}
CUresult cuMemAllocPitch(CUdeviceptr_v1* pointer, unsigned* pitch, unsigned width, unsigned height,
                         unsigned /*element*/) {
  return AllocatePitched(pointer, pitch, width, height);
}
CUresult cuMemAllocPitch_v2(CUdeviceptr* pointer, size_t* pitch, size_t width, size_t height,
                            unsigned /*element*/) {
  return AllocatePitched(pointer, pitch, width, height);
}
CUresult cuMemFree(CUdeviceptr_v1 pointer) { return End(pointer); }
CUresult cuMemFree_v2(CUdeviceptr pointer) { return End(pointer); }

CUresult cuArrayCreate(CUarray* made, const CUDA_ARRAY_DESCRIPTOR_v1* shape) {
  return CreateFlat(made, shape);
}
CUresult cuArrayCreate_v2(CUarray* made, const CUDA_ARRAY_DESCRIPTOR* shape) {
  return CreateFlat(made, shape);
}
CUresult cuArray3DCreate(CUarray* made, const CUDA_ARRAY3D_DESCRIPTOR_v1* shape) {
  if (shape == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return CreateArray(made, {.Width = shape->Width,
                            .Height = shape->Height,
                            .Depth = shape->Depth,
                            .Format = shape->Format,
                            .NumChannels = shape->NumChannels,
                            .Flags = shape->Flags});
}
CUresult cuArray3DCreate_v2(CUarray* made, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return shape != nullptr ? CreateArray(made, *shape) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMipmappedArrayCreate(CUmipmappedArray* made, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                unsigned levels) {
  return shape != nullptr ? CreateArray(reinterpret_cast<CUarray*>(made), *shape, levels)
                          : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuArrayDestroy(CUarray array) { return End(KeyOf(array)); }
CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) { return End(KeyOf(array)); }

CUresult cuArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* needs, CUarray array,
                                      CUdevice /*device*/) {
  return Answer(needs != nullptr && array != nullptr && array->is_deferred,
                [&](State&) { *needs = {.size = RoundUp(array->bytes, 65536), .alignment = 65536}; });
}
CUresult cuMipmappedArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* needs, CUmipmappedArray array,
                                               CUdevice device) {
  return cuArrayGetMemoryRequirements(needs, reinterpret_cast<CUarray>(array), device);
}

// An importer gets addresses, and the exporter keeps the bytes.
CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr pointer) {
  return Answer(handle != nullptr, [&](State& state) {
    return state.allocations.contains(pointer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}
CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* pointer, CUipcMemHandle /*handle*/, unsigned /*flags*/) {
  return Answer(pointer != nullptr, [&](State& state) {
    state.allocations[*pointer = state.addresses.Take(kPage)] = {.end = [](bool) {}};
  });
}
CUresult cuIpcCloseMemHandle(CUdeviceptr pointer) { return End(pointer); }

CUresult cuMemAllocHost_v2(void** pointer, size_t size) {
  return Answer(pointer != nullptr, [&](State&) {
    return (*pointer = std::malloc(size)) != nullptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  });
}
CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned /*flags*/) {
  return cuMemAllocHost_v2(pointer, size);
}
CUresult cuMemFreeHost(void* pointer) {
  return Answer(true, [&](State&) { std::free(pointer); });
}

CUresult cuMemsetD8_v2(CUdeviceptr /*to*/, unsigned char /*value*/, size_t /*count*/) {
  return TouchNothing();
}
CUresult cuMemcpyHtoD_v2(CUdeviceptr /*to*/, const void* /*from*/, size_t /*count*/) {
  return TouchNothing();
}
CUresult cuMemcpyDtoH_v2(void* /*to*/, CUdeviceptr /*from*/, size_t /*count*/) { return TouchNothing(); }
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
