// An event completes when its process's queue on the card has run to where it was recorded.
#include "simgpu/driver/kernels.h"
#include "simgpu/driver/streams.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.
using namespace gpuslice::simgpu;

struct CUevent_st {
  CUcontext context = nullptr;
  int life = 0;  // Of that context.
  bool is_timed = true;
  bool is_captured = false;
  std::uint64_t position = 0;
  std::shared_ptr<const std::uint64_t> time;
};

namespace {

// The driver frees an event with its context, and may crash on a later use.
Gpu& GpuOfEvent(const CUevent_st& event) {
  if (!event.context->is_active || event.context->lives != event.life) std::abort();
  return GpuAt(event.context->device);
}

}  // namespace

CUresult cuEventCreate(CUevent* made, unsigned flags) {
  return Answer(made != nullptr, [&](State&) {
    CUcontext context = CurrentContext();
    if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    *made = new CUevent_st{
        .context = context, .life = context->lives, .is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0};
    return CUDA_SUCCESS;
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return Answer(event != nullptr, [&](State&) {
    GpuOfEvent(*event);
    delete event;
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  Gpu* gpu = nullptr;
  const CUresult result = Answer(event != nullptr, [&](State&) {
    gpu = &GpuOfEvent(*event);
    if (StreamOf(stream)->context != event->context) return CUDA_ERROR_INVALID_HANDLE;
    event->is_captured = StreamOf(stream)->capture != nullptr;
    event->position = gpu->queue.queued;
    return CUDA_SUCCESS;
  });
  if (result != CUDA_SUCCESS || !event->is_timed || event->is_captured) return result;
  const auto lock = WaitOn(*gpu, [&] { return gpu->queue.HasRoomForMarker(); });
  event->position = gpu->queue.queued;
  event->time = MarkTime(*gpu);
  return result;
}
CUresult cuEventRecord_ptsz(CUevent event, CUstream stream) {
  return cuEventRecord(event, PerThread(stream));
}

CUresult cuEventQuery(CUevent event) {
  return Answer(event != nullptr, [&](State&) {
    if (event->is_captured) {
      RuinCaptures();
      return CUDA_ERROR_CAPTURED_EVENT;
    }
    if (RuinCapturesUnlessRelaxed()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return HasReached(GpuOfEvent(*event), event->position) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  if (event == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  WaitForGpu();
  if (const CUresult result = cuEventQuery(event); result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
    return result;
  Gpu& gpu = GpuAt(event->context->device);
  const auto lock = WaitOn(gpu, [&] { return HasReached(gpu, event->position); });
  ReleasePoolMemory();
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return Answer(milliseconds != nullptr && start != nullptr && end != nullptr, [&](State&) {
    if (!start->time || !end->time || start->context != end->context) return CUDA_ERROR_INVALID_HANDLE;
    Gpu& gpu = GpuOfEvent(*end);
    if (!HasReached(gpu, std::max(start->position, end->position))) return CUDA_ERROR_NOT_READY;
    CollectEventTimes(gpu);
    *milliseconds = static_cast<float>(static_cast<std::int64_t>(*end->time - *start->time)) / 1e6F;
    return CUDA_SUCCESS;
  });
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
