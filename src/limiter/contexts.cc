#include "limiter/contexts.h"

#include "limiter/blocks.h"
#include "limiter/captures.h"
#include "limiter/card_usage.h"
#include "limiter/launches.h"
#include "limiter/nvml_usage.h"

namespace gpuslice::limiter {
namespace {

// Makes a context by `forward`, which puts its handle in `handle`.
CUresult Create(const Call& forward, const CUcontext* handle, CUdevice device) {
  std::uint64_t cost = 0;
  Card card = kNoCard;
  {
    const Lock lock;
    card = CardOf(device);
    cost = ContextCharge(card);
    NoteThisThread();
    if (!Reserve(card, cost, " for a CUDA context, which each process needs"))
      return CUDA_ERROR_OUT_OF_MEMORY;
    BeginCall(card);
  }
  const CUresult result = forward();
  const Lock lock;
  EndCall(card);
  Context* context = result == CUDA_SUCCESS ? &records.contexts.Put(KeyOf(*handle)) : nullptr;
  // Two threads can retain the primary context for the first time at once.
  if (context == nullptr || context->users > 0) {
    Credit(card, cost);
    return result;
  }
  *context = {
      .card = card, .serial = context->serial != 0 ? context->serial : ++records.last_serial, .users = 1};
  ContextMade(card);
  return result;
}

// Ends a context by `forward`, if this is its last user. That frees its blocks, but no pool's or
// cuMemCreate's.
CUresult End(const Call& forward, std::uint64_t key, bool whoever_uses_it) {
  // Its record goes first, because the driver may give its handle to another thread at once.
  Context context;
  bool ends = false;
  {
    const Lock lock;
    Context* found = key != 0 ? records.contexts.Find(key) : nullptr;
    if (found != nullptr && !whoever_uses_it && found->users > 1) {
      --found->users;
    } else {
      ends = found != nullptr && records.contexts.Take(key, context);
    }
    BeginCall(context.card);
  }
  // All, because a context can have views with other handles, and one that we never met can end too.
  if (ends || (key != 0 && whoever_uses_it)) BeforeContextEnds();
  const CUresult result = forward();
  const Lock lock;
  EndCall(context.card);
  if (ends && result != CUDA_SUCCESS) records.contexts.Put(key) = context;
  if (!ends || result != CUDA_SUCCESS) return result;
  DropBlocksOf(context.serial);
  DropCapturesOf(context.serial);
  Credit(context.card, context.limit_bytes);
  if (context.users > 0) ContextEnded(context.card);
  return result;
}

void Attach(CUcontext handle) {
  Context* context = records.contexts.Find(KeyOf(handle));
  if (context != nullptr && context->users > 0) ++context->users;
}

CUresult RetainPrimary(const Call& forward, const CUcontext* handle, CUdevice device) {
  bool exists = false;
  {
    const Lock lock;
    const Context* context = records.contexts.Find(KeyOf(records.primaries.Put(KeyOf(device)).context));
    exists = context != nullptr && context->users > 0;
  }
  const CUresult result = exists ? forward() : Create(forward, handle, device);
  if (result != CUDA_SUCCESS) return result;
  const Lock lock;
  Primary& primary = records.primaries.Put(KeyOf(device));
  primary = {.context = *handle, .users = primary.users + 1};
  return result;
}

CUresult EndPrimary(const Call& forward, CUdevice device, bool is_reset) {
  CUcontext ending = nullptr;
  {
    const Lock lock;
    Primary& primary = records.primaries.Put(KeyOf(device));
    if (!is_reset && primary.users > 0) --primary.users;
    if (is_reset || primary.users == 0) ending = primary.context;
  }
  return End(forward, KeyOf(ending), true);
}

CUresult ReleaseOwnRetain(CUdevice device) {
  return EndPrimary([&] { return DRIVER(cuDevicePrimaryCtxRelease_v2)(device); }, device, false);
}

// A green context is a view of the primary one, which it retains. A retain of our own beside it is charged as
// any other, and gives the primary's handle.
CUresult CreateGreen(const Call& forward, const CUgreenCtx* handle, CUdevice device) {
  CUcontext primary = nullptr;
  const auto retain = [&] { return DRIVER(cuDevicePrimaryCtxRetain)(&primary, device); };
  if (const CUresult retained = RetainPrimary(retain, &primary, device); retained != CUDA_SUCCESS)
    return retained;
  const CUresult result =
      Afterwards(forward(), [&] { records.green_contexts.Put(KeyOf(*handle)) = {.device = device}; });
  if (result != CUDA_SUCCESS) ReleaseOwnRetain(device);
  return result;
}

// Blocks that are allocated through the converted handle belong to the primary context.
void NoteConverted(CUgreenCtx handle, CUcontext converted) {
  GreenContext* green = records.green_contexts.Find(KeyOf(handle));
  if (green == nullptr) return;
  const Context* primary = records.contexts.Find(KeyOf(records.primaries.Put(KeyOf(green->device)).context));
  if (primary == nullptr) return;
  const Context view{.card = primary->card, .serial = primary->serial};
  green->converted = converted;
  records.contexts.Put(KeyOf(converted)) = view;
}

CUresult EndGreen(const Call& forward, CUgreenCtx handle) {
  GreenContext green;
  {
    const Lock lock;
    if (!records.green_contexts.Take(KeyOf(handle), green)) return WithoutLock(forward);
    if (green.converted != nullptr) records.contexts.Erase(KeyOf(green.converted));
  }
  BeforeContextEnds();
  const CUresult result = forward();
  ReleaseOwnRetain(green.device);
  return result;
}

// What one byte of the limit takes. Every thread that can be resident has a stack.
std::uint64_t CostPerByte(CUlimit limit, Card card) {
  if (limit == CU_LIMIT_MALLOC_HEAP_SIZE || limit == CU_LIMIT_PRINTF_FIFO_SIZE) return 1;
  return limit == CU_LIMIT_STACK_SIZE ? records.usages[card].threads : 0;
}

// The record of the context that has this serial, and not of a green view of it.
Context* OwnerOf(const Context& current) {
  CUcontext primary = records.primaries.Put(KeyOf(records.usages[current.card].device)).context;
  if (Context* found = records.contexts.Find(KeyOf(primary));
      found != nullptr && found->serial == current.serial)
    return found;
  CUcontext handle = nullptr;
  DRIVER(cuCtxGetCurrent)(&handle);
  return records.contexts.Find(KeyOf(handle));
}

CUresult SetLimit(const Call& forward, CUlimit limit, std::size_t value) {
  const Lock lock;
  const Context current = CurrentContext();
  const Card card = current.card;
  std::size_t before = 0;
  if (card == kNoCard || DRIVER(cuCtxGetLimit)(&before, limit) != CUDA_SUCCESS) return WithoutLock(forward);
  const std::uint64_t cost = CostPerByte(limit, card);
  const std::uint64_t growth = Times(Less(value, before), cost);
  if (!Reserve(card, growth)) return CUDA_ERROR_OUT_OF_MEMORY;
  BeginCall(card);
  const CUresult result = WithoutLock(forward);
  EndCall(card);
  Context* owner = result == CUDA_SUCCESS ? OwnerOf(current) : nullptr;
  if (owner == nullptr) {
    Credit(card, growth);
    return result;
  }
  const std::uint64_t reserved = owner->limit_bytes + growth;
  owner->limit_bytes = Less(reserved, Times(Less(before, value), cost));
  Settle(card, reserved, owner->limit_bytes);
  Measure(card);
  return result;
}

}  // namespace

Context CurrentContext() {
  CUcontext handle = nullptr;
  if (DRIVER(cuCtxGetCurrent)(&handle) != CUDA_SUCCESS || handle == nullptr) return {};
  if (const Context* known = records.contexts.Find(KeyOf(handle))) return *known;
  // One that came from graphics, or a primary one that is used again after a reset.
  CUdevice device = 0;
  if (DRIVER(cuCtxGetDevice)(&device) != CUDA_SUCCESS) return {};
  const Context met{.card = CardOf(device), .serial = ++records.last_serial};
  return records.contexts.Put(KeyOf(handle)) = met;
}

Card CardOfStream(CUstream stream) {
  CUcontext handle = nullptr;
  // cuStreamGetDevice would be shorter, but ruins a capture.
  const Context* known = DRIVER(cuStreamGetCtx)(stream, &handle) == CUDA_SUCCESS
                             ? records.contexts.Find(KeyOf(handle))
                             : nullptr;
  return known != nullptr ? known->card : CurrentContext().card;
}

Card CardAt(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? CardOf(location.id) : kNoCard;
}

}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
HOOK(cuCtxCreate, (CUcontext * pctx, unsigned flags, CUdevice dev), (pctx, flags, dev),
     Create(forward, pctx, dev))
HOOK(cuCtxCreate_v2, (CUcontext * pctx, unsigned flags, CUdevice dev), (pctx, flags, dev),
     Create(forward, pctx, dev))
HOOK(cuCtxCreate_v3,
     (CUcontext * pctx, CUexecAffinityParam* paramsArray, int numParams, unsigned flags, CUdevice dev),
     (pctx, paramsArray, numParams, flags, dev), Create(forward, pctx, dev))
HOOK(cuCtxCreate_v4, (CUcontext * pctx, CUctxCreateParams* ctxCreateParams, unsigned flags, CUdevice dev),
     (pctx, ctxCreateParams, flags, dev), Create(forward, pctx, dev))
HOOK(cuGreenCtxCreate, (CUgreenCtx * phCtx, CUdevResourceDesc desc, CUdevice dev, unsigned flags),
     (phCtx, desc, dev, flags), CreateGreen(forward, phCtx, dev))
HOOK(cuCtxFromGreenCtx, (CUcontext * pContext, CUgreenCtx hCtx), (pContext, hCtx),
     Afterwards(forward(), [&] { NoteConverted(hCtx, *pContext); }))
HOOK(cuCtxAttach, (CUcontext * pctx, unsigned flags), (pctx, flags),
     Afterwards(forward(), [&] { Attach(*pctx); }))
HOOK(cuCtxDetach, (CUcontext ctx), (ctx), End(forward, KeyOf(ctx), false))
HOOK(cuCtxDestroy, (CUcontext ctx), (ctx), End(forward, KeyOf(ctx), true))
HOOK(cuCtxDestroy_v2, (CUcontext ctx), (ctx), End(forward, KeyOf(ctx), true))
HOOK(cuGreenCtxDestroy, (CUgreenCtx hCtx), (hCtx), EndGreen(forward, hCtx))
HOOK(cuDevicePrimaryCtxRetain, (CUcontext * pctx, CUdevice dev), (pctx, dev),
     RetainPrimary(forward, pctx, dev))
HOOK(cuDevicePrimaryCtxRelease, (CUdevice dev), (dev), EndPrimary(forward, dev, false))
HOOK(cuDevicePrimaryCtxRelease_v2, (CUdevice dev), (dev), EndPrimary(forward, dev, false))
HOOK(cuDevicePrimaryCtxReset, (CUdevice dev), (dev), EndPrimary(forward, dev, true))
HOOK(cuDevicePrimaryCtxReset_v2, (CUdevice dev), (dev), EndPrimary(forward, dev, true))
HOOK(cuCtxSetLimit, (CUlimit limit, size_t value), (limit, value), SetLimit(forward, limit, value))
// NOLINTEND(readability-identifier-naming)
