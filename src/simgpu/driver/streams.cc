// Streams, their captures, and waiting.
#include "simgpu/driver/streams.h"

#include "simgpu/driver/kernels.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.
using namespace gpuslice::simgpu;

CUstream gpuslice::simgpu::StreamOf(CUstream stream) {
  thread_local CUstream_st legacy;
  thread_local CUstream_st per_thread;
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) return stream;
  CUstream_st& standard = stream == CU_STREAM_PER_THREAD ? per_thread : legacy;
  standard.context = CurrentContext();
  return &standard;
}

bool gpuslice::simgpu::RuinCaptures() {
  for (CUstream stream : TheState().capturing) stream->is_ruined = true;
  return !TheState().capturing.empty();
}

namespace {

thread_local CUstreamCaptureMode threads_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

}  // namespace

bool gpuslice::simgpu::RuinCapturesUnlessRelaxed() {
  return threads_capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && RuinCaptures();
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return Answer(mode != nullptr, [&](State&) { std::swap(*mode, threads_capture_mode); });
}

CUresult cuStreamCreate(CUstream* made, unsigned /*flags*/) {
  return AnswerInContext(made != nullptr, [&](State&, CUctx_st& context) {
    *made = new CUstream_st{.context = &context};
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamCreateWithPriority(CUstream* made, unsigned flags, int /*priority*/) {
  return cuStreamCreate(made, flags);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return Answer(stream == StreamOf(stream), [&](State& state) {
    state.capturing.erase(stream);
    delete stream->capture;
    delete stream;
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return Answer(context != nullptr, [&](State&) {
    return (*context = StreamOf(stream)->context) != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
  });
}

CUresult cuStreamGetDevice(CUstream stream, CUdevice* device) {
  return Answer(device != nullptr && StreamOf(stream)->context != nullptr, [&](State&) {
    *device = StreamOf(stream)->context->device;
    return RuinCaptures() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
  });
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode /*mode*/) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return Answer(true, [&](State& state) {
    CUstream stream = StreamOf(handle);
    if (!state.capturing.insert(stream).second) return CUDA_ERROR_ILLEGAL_STATE;
    *stream = {.context = stream->context, .capture = new CUgraph_st};
    return CUDA_SUCCESS;
  });
}
CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, CUstreamCaptureMode mode) {
  return cuStreamBeginCapture_v2(PerThread(stream), mode);
}

// From CUDA 13.3, so the header lacks it.
extern "C" [[gnu::visibility("default")]] CUresult cuStreamBeginRecaptureToGraph(
    CUstream stream, CUstreamCaptureMode mode, CUgraph /*graph*/, void* /*callback*/, void* /*data*/) {
  return cuStreamBeginCapture_v2(stream, mode);
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return Answer(graph != nullptr, [&](State& state) {
    CUstream stream = StreamOf(handle);
    if (state.capturing.erase(stream) == 0) return CUDA_ERROR_ILLEGAL_STATE;
    *graph = std::exchange(stream->capture, nullptr);
    if (!stream->is_ruined) return CUDA_SUCCESS;
    delete std::exchange(*graph, nullptr);
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  });
}
CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph* graph) {
  return cuStreamEndCapture(PerThread(stream), graph);
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return Answer(status != nullptr, [&](State&) {
    const CUstream_st& stream = *StreamOf(handle);
    *status = stream.is_ruined ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (stream.capture == nullptr) *status = CU_STREAM_CAPTURE_STATUS_NONE;
  });
}
CUresult cuStreamIsCapturing_ptsz(CUstream stream, CUstreamCaptureStatus* status) {
  return cuStreamIsCapturing(PerThread(stream), status);
}

CUresult cuStreamQuery(CUstream handle) {
  return Answer(true, [&](State&) {
    CUstream stream = StreamOf(handle);
    if (stream->context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    stream->is_ruined = stream->capture != nullptr;
    if (stream->is_ruined || RuinCapturesUnlessRelaxed()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    Gpu& gpu = GpuAt(stream->context->device);
    return HasReached(gpu, gpu.queue.queued) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}
CUresult cuStreamQuery_ptsz(CUstream stream) { return cuStreamQuery(PerThread(stream)); }

CUresult cuStreamSynchronize(CUstream handle) {
  WaitForGpu();
  WaitForKernels(handle);
  return Answer(true, [&](State&) {
    CUstream stream = StreamOf(handle);
    if (stream->capture == nullptr) ReleasePoolMemory();
    stream->is_ruined = stream->capture != nullptr;
    return stream->is_ruined ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
  });
}
CUresult cuStreamSynchronize_ptsz(CUstream stream) { return cuStreamSynchronize(PerThread(stream)); }
CUresult cuCtxSynchronize() { return cuStreamSynchronize(nullptr); }
CUresult cuCtxSynchronize_v2(CUcontext /*context*/) { return cuStreamSynchronize(nullptr); }

// With these two, work on one card depends on work on another, as the halves of a collective do.
CUresult cuStreamWaitValue32_v2(CUstream /*stream*/, CUdeviceptr address, cuuint32_t /*value*/,
                                unsigned /*flags*/) {
  return AnswerInContext(true, [&](State& state, CUctx_st& context) {
    state.has_waited = true;
    GpuAt(context.device).awaited.insert(address);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamWriteValue32_v2(CUstream /*stream*/, CUdeviceptr address, cuuint32_t /*value*/,
                                 unsigned /*flags*/) {
  return Answer(true, [&](State& state) {
    for (Gpu& gpu : state.gpus) gpu.awaited.erase(address);
    state.written.notify_all();
  });
}

// For tests: how many threads are in a call that waits for the GPU.
extern "C" [[gnu::visibility("default")]] int simgpuWaitingThreads() {
  const std::scoped_lock lock(TheState().mutex);
  return TheState().waiting_threads;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
