#include "limiter/captures.h"

namespace gpuslice::limiter {
namespace {

// Each thread has its own per-thread stream. The legacy stream cannot be captured.
std::uint64_t CaptureKey(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_PER_THREAD ? KeyOf(&in_hook) : KeyOf(stream);
}

CUresult BeginCapture(const Call& forward, CUstream stream) {
  return Recording(forward, [&] { records.captures.Put(CaptureKey(stream)); });
}

// A call that fails may have ended the capture or not.
CUresult EndCapture(CUresult result, CUstream stream) {
  const Lock lock;
  if (result == CUDA_SUCCESS || !IsCapturing(stream)) records.captures.Erase(CaptureKey(stream));
  return result;
}

CUresult DestroyStream(const Call& forward, CUstream stream) {
  return Recording(forward, [&] { records.captures.Erase(CaptureKey(stream)); });
}

}  // namespace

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
HOOK(cuStreamEndCapture, (CUstream hStream, CUgraph* phGraph), (hStream, phGraph),
     EndCapture(forward(), hStream))
HOOK(cuStreamEndCapture_ptsz, (CUstream hStream, CUgraph* phGraph), (hStream, phGraph),
     EndCapture(forward(), PerThread(hStream)))
HOOK(cuStreamDestroy, (CUstream hStream), (hStream), DestroyStream(forward, hStream))
HOOK(cuStreamDestroy_v2, (CUstream hStream), (hStream), DestroyStream(forward, hStream))
// NOLINTEND(readability-identifier-naming)
