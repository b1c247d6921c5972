#pragma once

#include <span>

#include "simgpu/driver/state.h"

// This process's queue of kernels on each card.
namespace gpuslice::simgpu {

Kernel KernelOf(CUfunction function, void** arguments, void** extra);

// These three need the lock.
// Whether the queue has run to this position.
bool HasReached(Gpu& gpu, std::uint64_t position);
// The time at which the queue, which has room for a marker, will reach its present end. It is set by the
// first CollectEventTimes after that.
std::shared_ptr<const std::uint64_t> MarkTime(Gpu& gpu);
void CollectEventTimes(Gpu& gpu);

// The rest block, and are called without the lock.

// As one launch, or into the stream's capture. It waits while the queue is full.
CUresult Submit(std::span<const Kernel> kernels, CUstream stream);

// Returns with the lock, once `is_over` is true.
std::unique_lock<std::mutex> WaitOn(Gpu& gpu, const std::function<bool()>& is_over);

// For all that has been launched on the stream's card so far.
void WaitForKernels(CUstream stream);

}  // namespace gpuslice::simgpu
