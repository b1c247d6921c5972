#include "limiter/captures.h"

#include <unistd.h>

#include "limiter/contexts.h"
#include "limiter/in_flight.h"

namespace gpuslice::limiter {
namespace {

// The legacy stream cannot be captured.
std::uint64_t CaptureKey(CUstream stream) { return StreamKey(PerThread(stream)); }

void ForgetCapture(CUstream stream) {
  records.captures.Erase(CaptureKey(stream));
  if (!IsAnyCapturing()) ResumeAfterCaptures();
}

CUresult BeginCapture(const Call& forward, CUstream stream) {
  const Lock lock;
  const std::uint64_t context = CurrentContext().serial;
  const bool was_known = records.captures.Find(CaptureKey(stream)) != nullptr;
  if (!was_known) records.captures.Put(CaptureKey(stream)) = context;
  // Such a call does harm only if it enters the driver after the capture. One that is still there after a
  // second waits for the GPU, and so maybe for this thread.
  for (int waits = 0; records.calls_outside_captures > 0 && waits < 1000; ++waits) {
    const Unlocked unlocked;
    usleep(1000);
  }
  const CUresult result = WithoutLock([&] {
    PauseForCapture();
    return forward();
  });
  if (result != CUDA_SUCCESS && !was_known) ForgetCapture(stream);
  return result;
}

// A call that fails may have ended the capture or not.
CUresult EndCapture(CUresult result, CUstream stream) {
  const Lock lock;
  if (result == CUDA_SUCCESS || !IsCapturing(stream)) ForgetCapture(stream);
  return result;
}

CUresult DestroyStream(const Call& forward, CUstream stream) {
  const Lock lock;
  ForgetCapture(stream);
  return WithoutLock(forward);
}

}  // namespace

void DropCapturesOf(std::uint64_t context) {
  if (!IsAnyCapturing()) return;
  records.captures.EraseIf([&](std::uint64_t, std::uint64_t its) { return its == context; });
  if (!IsAnyCapturing()) ResumeAfterCaptures();
}

void CallOutsideCaptures(const Call& call) {
  if (IsAnyCapturing()) return;
  ++records.calls_outside_captures;
  WithoutLock(call);
  --records.calls_outside_captures;
}

bool IsCapturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return DRIVER(cuStreamIsCapturing)(stream, &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
HOOK(cuStreamBeginCapture, (CUstream hStream), (hStream), BeginCapture(forward, hStream))
HOOK(cuStreamBeginCapture_ptsz, (CUstream hStream), (hStream), BeginCapture(forward, hStream))
HOOK(cuStreamBeginCapture_v2, (CUstream hStream, CUstreamCaptureMode mode), (hStream, mode),
     BeginCapture(forward, hStream))
HOOK(cuStreamBeginCapture_v2_ptsz, (CUstream hStream, CUstreamCaptureMode mode), (hStream, mode),
     BeginCapture(forward, hStream))
HOOK(cuStreamBeginCaptureToGraph,
     (CUstream hStream, CUgraph hGraph, const CUgraphNode* dependencies,
      const CUgraphEdgeData* dependencyData, size_t numDependencies, CUstreamCaptureMode mode),
     (hStream, hGraph, dependencies, dependencyData, numDependencies, mode), BeginCapture(forward, hStream))
HOOK(cuStreamBeginCaptureToGraph_ptsz,
     (CUstream hStream, CUgraph hGraph, const CUgraphNode* dependencies,
      const CUgraphEdgeData* dependencyData, size_t numDependencies, CUstreamCaptureMode mode),
     (hStream, hGraph, dependencies, dependencyData, numDependencies, mode), BeginCapture(forward, hStream))
// These two came with CUDA 13.3, which conda-forge's cuda.h has not reached.
#pragma GCC visibility push(default)
extern "C" CUresult cuStreamBeginRecaptureToGraph(CUstream hStream, CUstreamCaptureMode mode, CUgraph hGraph,
                                                  void* callback, void* userData);
extern "C" CUresult cuStreamBeginRecaptureToGraph_ptsz(CUstream hStream, CUstreamCaptureMode mode,
                                                       CUgraph hGraph, void* callback, void* userData);
#pragma GCC visibility pop
HOOK(cuStreamBeginRecaptureToGraph,
     (CUstream hStream, CUstreamCaptureMode mode, CUgraph hGraph, void* callback, void* userData),
     (hStream, mode, hGraph, callback, userData), BeginCapture(forward, hStream))
HOOK(cuStreamBeginRecaptureToGraph_ptsz,
     (CUstream hStream, CUstreamCaptureMode mode, CUgraph hGraph, void* callback, void* userData),
     (hStream, mode, hGraph, callback, userData), BeginCapture(forward, hStream))
HOOK(cuStreamEndCapture, (CUstream hStream, CUgraph* phGraph), (hStream, phGraph),
     EndCapture(forward(), hStream))
HOOK(cuStreamEndCapture_ptsz, (CUstream hStream, CUgraph* phGraph), (hStream, phGraph),
     EndCapture(forward(), PerThread(hStream)))
HOOK(cuStreamDestroy, (CUstream hStream), (hStream), DestroyStream(forward, hStream))
HOOK(cuStreamDestroy_v2, (CUstream hStream), (hStream), DestroyStream(forward, hStream))
// NOLINTEND(readability-identifier-naming)
