#include "limiter/blocks.h"

#include "limiter/card_usage.h"
#include "limiter/contexts.h"
#include "limiter/physical.h"
#include "limiter/pools.h"

namespace gpuslice::limiter {
namespace {

// The driver packs blocks up to this size into pages, each of which is held until its last block goes.
constexpr std::uint64_t kLargestPacked = share::kMiB;
constexpr std::uint64_t kAlignment = 512;

std::uint64_t ChunkOf(std::uint64_t address) { return (address / kPage) + 1; }

Block BlockOf(std::uint64_t size, bool is_managed = false) {
  const bool is_packed = size > 0 && size <= kLargestPacked;
  return {.bytes = RoundUp(size, is_packed ? kAlignment : kPage),
          .is_packed = is_packed,
          .is_managed = is_managed};
}

bool SomeChunkHasRoom(const Block& block) {
  bool found = false;
  records.chunks.ForEach([&](std::uint64_t, const Chunk& chunk) {
    found = found || (chunk.context == block.context && chunk.bytes_in_use + block.bytes <= kPage);
  });
  return found;
}

// Returns what the block adds to the charge.
std::uint64_t Enter(std::uint64_t key, const Block& block) {
  if (block.is_managed) BeginCall(block.card);
  if (!block.is_packed) return block.bytes;
  Chunk& chunk = records.chunks.Put(ChunkOf(key));
  const bool is_new = chunk.bytes_in_use == 0;
  chunk = {.context = block.context, .bytes_in_use = chunk.bytes_in_use + block.bytes};
  return is_new ? kPage : 0;
}

// Returns what the block's end takes off the charge.
std::uint64_t Leave(std::uint64_t key, const Block& block) {
  if (block.is_managed) EndCall(block.card);
  if (!block.is_packed) return block.bytes;
  Chunk& chunk = records.chunks.Put(ChunkOf(key));
  chunk.bytes_in_use -= block.bytes;
  if (chunk.bytes_in_use > 0) return 0;
  records.chunks.Erase(ChunkOf(key));
  return kPage;
}

// Sets the block's context, and `reserved` to what is charged for it. Returns false if it is refused.
bool Prepare(Block& block, std::uint64_t& reserved) {
  const Lock lock;
  const Context context = CurrentContext();
  block.card = context.card;
  block.context = context.serial;
  reserved = block.is_packed ? kPage : block.bytes;
  if (!TryReserve(block.card, reserved)) {
    if (block.is_packed && SomeChunkHasRoom(block)) reserved = 0;
    if (!Reserve(block.card, reserved)) return false;
  }
  BeginCall(block.card);
  return true;
}

// Returns false if the block took more than was reserved, and that does not fit. It must then be freed.
bool Finish(CUresult result, Table<Block>& table, std::uint64_t key, const Block& block,
            std::uint64_t reserved) {
  const Lock lock;
  std::uint64_t taken = 0;
  bool fits = true;
  if (result == CUDA_SUCCESS && key != 0 && block.card != kNoCard) {
    Block& record = table.Put(key);
    // The driver can reuse the address of a block whose context another thread is ending.
    if (record.bytes > 0) Credit(record.card, Leave(key, record));
    record = block;
    taken = Enter(key, block);
    fits = ReserveAfterwards(block.card, Less(taken, reserved));
    if (fits) reserved = std::max(reserved, taken);
  }
  if (fits) {
    Settle(block.card, reserved, taken);
  } else {
    Charge(block.card, taken - reserved);
  }
  EndCall(block.card);
  return fits;
}

// `describe` gives the block as it turned out.
template <class Pointer, class Describe>
CUresult AllocateMemory(const Call& forward, const Pointer* pointer, Block block, Describe describe) {
  std::uint64_t reserved = 0;
  if (!Prepare(block, reserved)) return CUDA_ERROR_OUT_OF_MEMORY;
  const CUresult result = forward();
  const CUdeviceptr address = result == CUDA_SUCCESS ? *pointer : 0;
  if (result == CUDA_SUCCESS) describe(block);
  if (Finish(result, records.blocks, address, block, reserved)) return result;
  const auto undo = [&] {
    return sizeof(Pointer) == sizeof(CUdeviceptr) ? DRIVER(cuMemFree_v2)(address)
                                                  : DRIVER(cuMemFree)(static_cast<CUdeviceptr_v1>(address));
  };
  Free(undo, records.blocks, address);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

template <class Pointer>
CUresult AllocatePlain(const Call& forward, const Pointer* pointer, std::uint64_t size,
                       bool is_managed = false) {
  return AllocateMemory(forward, pointer, BlockOf(size, is_managed), [](Block&) {});
}

template <class Pointer, class Size>
CUresult AllocatePitched(const Call& forward, const Pointer* pointer, const Size* pitch, Size width,
                         Size height) {
  return AllocateMemory(forward, pointer, BlockOf(Times(RoundUp(width, kAlignment), height)),
                        [&](Block& block) {
                          const Block real = BlockOf(Times(*pitch, height));
                          block.bytes = real.bytes;
                          block.is_packed = real.is_packed;
                        });
}

}  // namespace

CUresult AllocateArray(const Call& forward, const std::uint64_t& handle, std::uint64_t bytes) {
  Block block{.bytes = RoundUp(bytes, kPage)};
  std::uint64_t reserved = 0;
  if (!Prepare(block, reserved)) return CUDA_ERROR_OUT_OF_MEMORY;
  const CUresult result = forward();
  Finish(result, records.arrays, handle, block, reserved);
  return result;
}

CUresult Free(const Call& forward, Table<Block>& table, std::uint64_t key) {
  // The record goes before the call, because another thread may get the address at once, and the charge after
  // it.
  Block block;
  PoolBlock pooled;
  Card card = kNoCard;
  std::uint64_t freed = 0;
  {
    const Lock lock;
    if (table.Take(key, block)) {
      freed = Leave(key, block);
    } else if (&table == &records.blocks) {
      records.pool_blocks.Take(key, pooled);
    }
    card = pooled.pool != nullptr ? pooled.pool->card : block.card;
    BeginCall(card);
  }
  const CUresult result = forward();
  const Lock lock;
  EndCall(card);
  if (pooled.pool != nullptr) FinishPoolFree(result, key, pooled);
  if (block.card == kNoCard) return result;
  Settle(block.card, freed, result == CUDA_SUCCESS ? 0 : Enter(key, table.Put(key) = block));
  return result;
}

void DropBlocksOf(std::uint64_t context) {
  const auto drop = [&](std::uint64_t key, const Block& block) {
    if (block.context == context) Credit(block.card, Leave(key, block));
    return block.context == context;
  };
  records.blocks.EraseIf(drop);
  records.arrays.EraseIf([&](std::uint64_t key, const Block& block) {
    if (block.context == context) UnmapArray(key);
    return drop(key, block);
  });
}

}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
HOOK(cuMemAlloc, (CUdeviceptr_v1 * dptr, unsigned bytesize), (dptr, bytesize),
     AllocatePlain(forward, dptr, bytesize))
HOOK(cuMemAlloc_v2, (CUdeviceptr * dptr, size_t bytesize), (dptr, bytesize),
     AllocatePlain(forward, dptr, bytesize))
// Its pages move with no call, so all of it is charged to the current card.
HOOK(cuMemAllocManaged, (CUdeviceptr * dptr, size_t bytesize, unsigned flags), (dptr, bytesize, flags),
     TheLimits().charges_managed ? AllocatePlain(forward, dptr, bytesize, true) : forward())
HOOK(cuMemAllocPitch,
     (CUdeviceptr_v1 * dptr, unsigned* pPitch, unsigned WidthInBytes, unsigned Height,
      unsigned ElementSizeBytes),
     (dptr, pPitch, WidthInBytes, Height, ElementSizeBytes),
     AllocatePitched(forward, dptr, pPitch, WidthInBytes, Height))
HOOK(cuMemAllocPitch_v2,
     (CUdeviceptr * dptr, size_t* pPitch, size_t WidthInBytes, size_t Height, unsigned ElementSizeBytes),
     (dptr, pPitch, WidthInBytes, Height, ElementSizeBytes),
     AllocatePitched(forward, dptr, pPitch, WidthInBytes, Height))
HOOK(cuMemFree, (CUdeviceptr_v1 dptr), (dptr), Free(forward, records.blocks, dptr))
HOOK(cuMemFree_v2, (CUdeviceptr dptr), (dptr), Free(forward, records.blocks, dptr))
HOOK(cuMemFreeAsync, (CUdeviceptr dptr, CUstream hStream), (dptr, hStream),
     Free(forward, records.blocks, dptr))
HOOK(cuMemFreeAsync_ptsz, (CUdeviceptr dptr, CUstream hStream), (dptr, hStream),
     Free(forward, records.blocks, dptr))
// NOLINTEND(readability-identifier-naming)
