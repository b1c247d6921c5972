#pragma once

#include "limiter/records.h"

// While any stream is being captured into a graph, asking a pool for its size or trimming it ruins the
// capture.
namespace gpuslice::limiter {

// Needs the Lock, and stays false while that is held.
inline bool IsAnyCapturing() { return !records.captures.empty(); }

// A capture ends with its context. Needs the Lock.
void DropCapturesOf(std::uint64_t context);

// Makes a call that would ruin a capture, unless there is one. It needs the Lock, and gives it up meanwhile.
void CallOutsideCaptures(const Call& call);

// Also true of a stream that has joined another's capture.
bool IsCapturing(CUstream stream);

// The stream that a per-thread twin means by `stream`.
inline CUstream PerThread(CUstream stream) { return stream == nullptr ? CU_STREAM_PER_THREAD : stream; }

// Each thread has its own per-thread stream.
inline std::uint64_t StreamKey(CUstream stream) {
  return stream == CU_STREAM_PER_THREAD ? KeyOf(&in_hook) : KeyOf(stream);
}

}  // namespace gpuslice::limiter
