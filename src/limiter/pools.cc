#include "limiter/pools.h"

#include <unistd.h>

#include <utility>

#include "limiter/captures.h"
#include "limiter/card_usage.h"
#include "limiter/contexts.h"

namespace gpuslice::limiter {
namespace {

// During a capture, what it is charged.
std::uint64_t HeldBy(const Pool& pool) {
  cuuint64_t bytes = 0;
  if (pool.handle == nullptr) return pool.bytes_in_use > 0 || pool.calls > 0 ? pool.charged : 0;
  if (IsAnyCapturing()) return pool.charged;
  const CUresult result =
      DRIVER(cuMemPoolGetAttribute)(pool.handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
  // It holds less than is in use while another thread's allocation is under way.
  return result == CUDA_SUCCESS && bytes >= pool.bytes_in_use ? bytes : RoundUp(pool.bytes_in_use, kPoolStep);
}

void Refresh(Pool& pool) {
  const std::uint64_t held = pool.card != kNoCard ? HeldBy(pool) : 0;
  if (held != pool.charged) Settle(pool.card, std::exchange(pool.charged, held), held);
}

void Trim(Pool& pool) {
  ++pool.calls;
  CallOutsideCaptures([handle = pool.handle] { return DRIVER(cuMemPoolTrimTo)(handle, 0); });
  --pool.calls;
}

// A destroyed pool lasts until its last block is freed.
void DropIfEnded(Pool* pool) {
  if (pool->handle != nullptr || pool->bytes_in_use > 0 || pool->calls > 0) return;
  Credit(pool->card, pool->charged);
  std::free(pool);
}

Pool& RecordPool(CUmemoryPool handle, Card card) {
  Pool*& pool = records.pools.Put(KeyOf(handle));
  if (pool == nullptr) *(pool = Make<Pool>()) = {.handle = handle, .card = card};
  return *pool;
}

// A managed pool's pages move, as cuMemAllocManaged's do.
void RecordPoolAt(CUmemoryPool handle, const CUmemLocation& location, CUmemAllocationType type) {
  const bool is_managed = type == CU_MEM_ALLOCATION_TYPE_MANAGED;
  if (is_managed && !TheLimits().charges_managed) {
    RecordPool(handle, kNoCard);
  } else if (const Card card = CardAt(location); card != kNoCard || !is_managed) {
    RecordPool(handle, card);
  }
}

// One that we did not see made is some device's default pool, or else taken to be on the stream's card.
Pool& PoolOf(CUmemoryPool handle, CUstream stream) {
  if (Pool* const* known = records.pools.Find(KeyOf(handle))) return **known;
  int devices = 0;
  DRIVER(cuDeviceGetCount)(&devices);
  for (CUdevice device = 0; device < devices; ++device) {
    CUmemoryPool its = nullptr;
    if (!IsAnyCapturing() && DRIVER(cuDeviceGetDefaultMemPool)(&its, device) == CUDA_SUCCESS && its == handle)
      return RecordPool(handle, CardOf(device));
  }
  return RecordPool(handle, CardOfStream(stream));
}

// The driver reuses a pool's idle pages, and grows it by the rest.
bool ReserveGrowth(Pool& pool, std::uint64_t size) {
  const auto lacking = [&] { return RoundUp(Less(size, Less(pool.charged, pool.bytes_in_use)), kPoolStep); };
  const std::optional<std::uint64_t> growth = ReserveLacking(pool.card, lacking);
  pool.charged += growth.value_or(0);
  return growth.has_value();
}

// Returns none if the pool grew by more than fits. The allocation has then been undone, and the pool trimmed.
std::optional<CUresult> TryAllocate(const Call& forward, const CUdeviceptr* address, std::uint64_t size,
                                    Pool& pool, CUstream stream, bool is_last_try) {
  Refresh(pool);
  if (!ReserveGrowth(pool, size)) return CUDA_ERROR_OUT_OF_MEMORY;
  pool.bytes_in_use += size;
  BeginCall(pool.card);
  const CUresult result = WithoutLock(forward);
  EndCall(pool.card);
  if (result != CUDA_SUCCESS) {
    pool.bytes_in_use -= size;
    Refresh(pool);
    return result;
  }
  const std::uint64_t held = HeldBy(pool);
  // A pool whose idle pages are scattered, or still in use on another stream, grows by more than it seemed to
  // need.
  const std::uint64_t surprise = Less(held, pool.charged);
  if (is_last_try ? ReserveAfterwards(pool.card, surprise) : TryReserveAfterwards(pool.card, surprise)) {
    Settle(pool.card, std::exchange(pool.charged, held) + surprise, held);
    records.pool_blocks.Put(*address) = {.pool = &pool, .bytes = size};
    return result;
  }
  WithoutLock([&] {
    DRIVER(cuMemFreeAsync)(*address, stream);
    return DRIVER(cuStreamSynchronize)(stream);
  });
  pool.bytes_in_use -= size;
  Trim(pool);
  Refresh(pool);
  if (!is_last_try) GrowFor(pool.card, Less(held, pool.charged));
  return std::nullopt;
}

// A null `handle` stands for the current pool of the stream's device.
CUresult AllocateFromPool(const Call& forward, const CUdeviceptr* address, std::uint64_t size,
                          CUmemoryPool handle, CUstream stream) {
  // A captured allocation is a node of a graph, which is charged when it is launched.
  if (size == 0 || IsCapturing(stream)) return forward();
  const Lock lock;
  if (handle == nullptr) {
    const Card card = CardOfStream(stream);
    if (card == kNoCard || DRIVER(cuDeviceGetMemPool)(&handle, records.usages[card].device) != CUDA_SUCCESS)
      return WithoutLock(forward);
    RecordPool(handle, card);
  }
  Pool& pool = PoolOf(handle, stream);
  if (pool.card == kNoCard) return WithoutLock(forward);
  ++pool.calls;
  std::optional<CUresult> result = TryAllocate(forward, address, size, pool, stream, false);
  if (!result) result = TryAllocate(forward, address, size, pool, stream, true);
  --pool.calls;
  return result.value_or(CUDA_ERROR_OUT_OF_MEMORY);
}

// Its record goes before the call, because the driver may give its handle to another thread at once.
CUresult DestroyPool(const Call& forward, CUmemoryPool handle) {
  const Lock lock;
  Pool* pool = nullptr;
  if (!records.pools.Take(KeyOf(handle), pool)) return WithoutLock(forward);
  while (pool->calls > 0) {  // A trim of ours must not outlive the pool.
    const Unlocked unlocked;
    usleep(100);
  }
  pool->handle = nullptr;
  ++pool->calls;
  const CUresult result = WithoutLock(forward);
  --pool->calls;
  if (result != CUDA_SUCCESS) (records.pools.Put(KeyOf(handle)) = pool)->handle = handle;
  DropIfEnded(pool);
  return result;
}

// Pools give memory back when the program waits, and the container's other processes should have it at once.
// A kernel's stack can have grown by then too.
void AfterWaiting() {
  records.pools.ForEach([](std::uint64_t, Pool* pool) { Refresh(*pool); });
  MeasureNowAndThen();
}

}  // namespace

bool RefreshPools(Card card) {
  bool is_exact = true;
  records.pools.ForEach([&](std::uint64_t, Pool* pool) {
    if (pool->card != card) return;
    Refresh(*pool);
    is_exact = !IsAnyCapturing();
  });
  return is_exact;
}

std::uint64_t IdleInPools(Card card) {
  std::uint64_t idle = 0;
  records.pools.ForEach([&](std::uint64_t, const Pool* pool) {
    if (pool->card == card) idle += Less(pool->charged, RoundUp(pool->bytes_in_use, kPoolStep));
  });
  return idle;
}

void TrimPools(Card card) {
  // In the order of their handles, since the table can change during each trim.
  for (std::uint64_t last = 0;;) {
    Pool* next = nullptr;
    records.pools.ForEach([&](std::uint64_t key, Pool* pool) {
      if (pool->card == card && key > last && (next == nullptr || key < KeyOf(next->handle))) next = pool;
    });
    if (next == nullptr) return;
    last = KeyOf(next->handle);
    if (next->charged > next->bytes_in_use) Trim(*next);
  }
}

void ReleasePendingFrees(Card card) {
  if (CurrentContext().card != card) return;
  CallOutsideCaptures([] { return DRIVER(cuCtxSynchronize)(); });
  TrimPools(card);
}

void FinishPoolFree(CUresult result, std::uint64_t address, const PoolBlock& block) {
  if (result != CUDA_SUCCESS) {
    records.pool_blocks.Put(address) = block;
    return;
  }
  block.pool->bytes_in_use -= block.bytes;
  Refresh(*block.pool);
  DropIfEnded(block.pool);
}

}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
HOOK(cuMemAllocAsync, (CUdeviceptr * dptr, size_t bytesize, CUstream hStream), (dptr, bytesize, hStream),
     AllocateFromPool(forward, dptr, bytesize, nullptr, hStream))
HOOK(cuMemAllocAsync_ptsz, (CUdeviceptr * dptr, size_t bytesize, CUstream hStream), (dptr, bytesize, hStream),
     AllocateFromPool(forward, dptr, bytesize, nullptr, PerThread(hStream)))
HOOK(cuMemAllocFromPoolAsync, (CUdeviceptr * dptr, size_t bytesize, CUmemoryPool pool, CUstream hStream),
     (dptr, bytesize, pool, hStream), AllocateFromPool(forward, dptr, bytesize, pool, hStream))
HOOK(cuMemAllocFromPoolAsync_ptsz, (CUdeviceptr * dptr, size_t bytesize, CUmemoryPool pool, CUstream hStream),
     (dptr, bytesize, pool, hStream), AllocateFromPool(forward, dptr, bytesize, pool, PerThread(hStream)))
HOOK(cuMemPoolCreate, (CUmemoryPool * pool, const CUmemPoolProps* poolProps), (pool, poolProps),
     Afterwards(forward(), [&] { RecordPoolAt(*pool, poolProps->location, poolProps->allocType); }))
HOOK(cuMemGetDefaultMemPool, (CUmemoryPool * pool_out, CUmemLocation* location, CUmemAllocationType type),
     (pool_out, location, type), Afterwards(forward(), [&] { RecordPoolAt(*pool_out, *location, type); }))
HOOK(cuMemGetMemPool, (CUmemoryPool * pool, CUmemLocation* location, CUmemAllocationType type),
     (pool, location, type), Afterwards(forward(), [&] { RecordPoolAt(*pool, *location, type); }))
HOOK(cuMemPoolDestroy, (CUmemoryPool pool), (pool), DestroyPool(forward, pool))
HOOK(cuMemPoolTrimTo, (CUmemoryPool pool, size_t minBytesToKeep), (pool, minBytesToKeep),
     Afterwards(forward(), AfterWaiting))
HOOK(cuStreamSynchronize, (CUstream hStream), (hStream), Afterwards(forward(), AfterWaiting))
HOOK(cuStreamSynchronize_ptsz, (CUstream hStream), (hStream), Afterwards(forward(), AfterWaiting))
HOOK(cuEventSynchronize, (CUevent hEvent), (hEvent), Afterwards(forward(), AfterWaiting))
HOOK(cuCtxSynchronize, (), (), Afterwards(forward(), AfterWaiting))
HOOK(cuCtxSynchronize_v2, (CUcontext ctx), (ctx), Afterwards(forward(), AfterWaiting))
// NOLINTEND(readability-identifier-naming)
