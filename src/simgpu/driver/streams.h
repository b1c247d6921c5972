#pragma once

#include "simgpu/driver/state.h"

// What streams, pools and graphs need of each other. All of it needs the lock.
namespace gpuslice::simgpu {

// Never null. A null `stream` is the legacy stream.
CUstream StreamOf(CUstream stream);

// The stream that a per-thread twin means by `stream`.
inline CUstream PerThread(CUstream stream) { return stream == nullptr ? CU_STREAM_PER_THREAD : stream; }

// For a call that is not allowed during a capture. Returns whether there was one to ruin.
bool RuinCaptures();
// The same for a call that a thread in the relaxed capture mode may make.
bool RuinCapturesUnlessRelaxed();

// What pools do when the program waits for the GPU.
void ReleasePoolMemory();

CUgraphNode AddAllocationNode(CUgraph_st& graph, CUDA_MEM_ALLOC_NODE_PARAMS& memory);
CUgraphNode AddFreeNode(CUgraph_st& graph, CUdeviceptr address);
CUgraphNode AddKernelNode(CUgraph_st& graph, const Kernel& kernel);

}  // namespace gpuslice::simgpu
