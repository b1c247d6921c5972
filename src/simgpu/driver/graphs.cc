// Graphs of memory nodes and kernels, which run in the order in which they were added.
#include "simgpu/driver/kernels.h"
#include "simgpu/driver/streams.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.
using namespace gpuslice::simgpu;

struct CUgraphExec_st {
  std::deque<CUgraphNode_st> nodes;
};

namespace {

CUdevice DeviceOf(const CUgraphNode_st& node) { return node.memory.poolProps.location.id; }

// Gives each card's graph memory room for the graph's peak beside the allocations that earlier launches left.
CUresult Back(State& state, const CUgraphExec_st& graph) {
  std::map<CUdevice, std::uint64_t> live;
  std::map<CUdevice, std::uint64_t> peak;
  for (const CUgraphNode_st& node : graph.nodes) {
    if (node.type == CU_GRAPH_NODE_TYPE_KERNEL || state.allocations.contains(node.memory.dptr)) continue;
    std::uint64_t& bytes = live[DeviceOf(node)];
    const std::uint64_t size = RoundUp(node.memory.bytesize, 512);
    bytes = node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC ? bytes + size : bytes - size;
    peak[DeviceOf(node)] = std::max(peak[DeviceOf(node)], bytes);
  }
  for (const auto& [device, bytes] : peak) {
    Gpu& gpu = GpuAt(device);
    if (!Resize(device, gpu.graph_reserved,
                std::max(gpu.graph_reserved, RoundUp(gpu.graph_used + bytes, kPoolStep))))
      return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return CUDA_SUCCESS;
}

void Run(State& state, const CUgraphExec_st& graph) {
  for (const CUgraphNode_st& node : graph.nodes) {
    if (node.type == CU_GRAPH_NODE_TYPE_MEM_FREE) EndAllocation(node.memory.dptr, false);
    if (node.type != CU_GRAPH_NODE_TYPE_MEM_ALLOC || state.allocations.contains(node.memory.dptr)) continue;
    Gpu& gpu = GpuAt(DeviceOf(node));
    gpu.graph_used += node.memory.bytesize;
    state.allocations[node.memory.dptr] = {
        .end = [&gpu, bytes = node.memory.bytesize](bool) { gpu.graph_used -= bytes; }};
  }
}

CUresult Instantiate(CUgraphExec* made, CUgraph graph, std::uint64_t flags) {
  return Answer(made != nullptr && graph != nullptr, [&](State& state) {
    auto executable = std::make_unique<CUgraphExec_st>(graph->nodes);
    const CUresult result =
        (flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0 ? Back(state, *executable) : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS) *made = executable.release();
    return result;
  });
}

}  // namespace

CUgraphNode gpuslice::simgpu::AddAllocationNode(CUgraph_st& graph, CUDA_MEM_ALLOC_NODE_PARAMS& memory) {
  const auto reused = graph.freed.extract(memory.bytesize);
  memory.dptr = reused.empty() ? TheState().addresses.Take(RoundUp(memory.bytesize, kPage)) : reused.mapped();
  return &graph.nodes.emplace_back(CUgraphNode_st{.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC, .memory = memory});
}

CUgraphNode gpuslice::simgpu::AddFreeNode(CUgraph_st& graph, CUdeviceptr address) {
  const auto found =
      std::ranges::find(graph.nodes, address, [](const CUgraphNode_st& node) { return node.memory.dptr; });
  if (found == graph.nodes.end()) return nullptr;
  const CUDA_MEM_ALLOC_NODE_PARAMS memory = found->memory;
  graph.freed.emplace(memory.bytesize, address);
  return &graph.nodes.emplace_back(CUgraphNode_st{.type = CU_GRAPH_NODE_TYPE_MEM_FREE, .memory = memory});
}

CUgraphNode gpuslice::simgpu::AddKernelNode(CUgraph_st& graph, const Kernel& kernel) {
  return &graph.nodes.emplace_back(CUgraphNode_st{.type = CU_GRAPH_NODE_TYPE_KERNEL, .kernel = kernel});
}

CUresult cuGraphCreate(CUgraph* made, unsigned /*flags*/) {
  return Answer(made != nullptr, [&](State&) { *made = new CUgraph_st; });
}
CUresult cuGraphDestroy(CUgraph graph) {
  return Answer(graph != nullptr, [&](State&) { delete graph; });
}
CUresult cuGraphExecDestroy(CUgraphExec graph) {
  WaitForGpu();
  return Answer(graph != nullptr, [&](State&) { delete graph; });
}

CUresult cuGraphAddMemAllocNode(CUgraphNode* made, CUgraph graph, const CUgraphNode* /*after*/,
                                size_t /*count*/, CUDA_MEM_ALLOC_NODE_PARAMS* memory) {
  return Answer(made != nullptr && graph != nullptr && memory != nullptr && memory->bytesize > 0 &&
                    IsDevice(DeviceAt(memory->poolProps.location)),
                [&](State&) { *made = AddAllocationNode(*graph, *memory); });
}

CUresult cuGraphAddMemFreeNode(CUgraphNode* made, CUgraph graph, const CUgraphNode* /*after*/,
                               size_t /*count*/, CUdeviceptr address) {
  return Answer(made != nullptr && graph != nullptr, [&](State&) {
    return (*made = AddFreeNode(*graph, address)) != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode* made, CUgraph graph, const CUgraphNode* /*after*/,
                                 size_t /*count*/, const CUDA_KERNEL_NODE_PARAMS* launch) {
  return Answer(made != nullptr && graph != nullptr && launch != nullptr, [&](State&) {
    *made = AddKernelNode(*graph, KernelOf(launch->func, launch->kernelParams, launch->extra));
  });
}
CUresult cuGraphAddKernelNode(CUgraphNode* made, CUgraph graph, const CUgraphNode* after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS_v1* launch) {
  if (launch == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUDA_KERNEL_NODE_PARAMS same{
      .func = launch->func, .kernelParams = launch->kernelParams, .extra = launch->extra};
  return cuGraphAddKernelNode_v2(made, graph, after, count, &same);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return Answer(graph != nullptr && count != nullptr, [&](State&) {
    *count = nodes != nullptr ? std::min(*count, graph->nodes.size()) : graph->nodes.size();
    for (std::size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = &graph->nodes[i];
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return Answer(node != nullptr && type != nullptr, [&](State&) { *type = node->type; });
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* memory) {
  return Answer(node != nullptr && memory != nullptr, [&](State&) { *memory = node->memory; });
}

CUresult cuGraphInstantiate(CUgraphExec* made, CUgraph graph, CUgraphNode* /*failed*/, char* /*log*/,
                            size_t /*size*/) {
  return Instantiate(made, graph, 0);
}
CUresult cuGraphInstantiate_v2(CUgraphExec* made, CUgraph graph, CUgraphNode* /*failed*/, char* /*log*/,
                               size_t /*size*/) {
  return Instantiate(made, graph, 0);
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* made, CUgraph graph, unsigned long long /*flags*/) {
  return Instantiate(made, graph, 0);
}
CUresult cuGraphInstantiateWithParams(CUgraphExec* made, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  return parameters != nullptr ? Instantiate(made, graph, parameters->flags) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuGraphInstantiateWithParams_ptsz(CUgraphExec* made, CUgraph graph,
                                           CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  return cuGraphInstantiateWithParams(made, graph, parameters);
}

CUresult cuGraphUpload(CUgraphExec graph, CUstream /*stream*/) {
  WaitForGpu();
  return AnswerInContext(graph != nullptr, [&](State& state, CUctx_st&) { return Back(state, *graph); });
}
CUresult cuGraphUpload_ptsz(CUgraphExec graph, CUstream stream) { return cuGraphUpload(graph, stream); }

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  WaitForGpu();
  std::vector<Kernel> kernels;
  const CUresult backed = AnswerInContext(graph != nullptr, [&](State& state, CUctx_st&) {
    const CUresult result = Back(state, *graph);
    if (result == CUDA_SUCCESS) Run(state, *graph);
    for (const CUgraphNode_st& node : graph->nodes) {
      if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) kernels.push_back(node.kernel);
    }
    return result;
  });
  return backed == CUDA_SUCCESS ? Submit(kernels, stream) : backed;
}
CUresult cuGraphLaunch_ptsz(CUgraphExec graph, CUstream stream) {
  return cuGraphLaunch(graph, PerThread(stream));
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
  WaitForGpu();
  return Answer(IsDevice(device), [&](State&) {
    Gpu& gpu = GpuAt(device);
    Resize(device, gpu.graph_reserved, RoundUp(gpu.graph_used, kPoolStep));
  });
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void* value) {
  const bool is_reserved = attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT;
  return Answer(IsDevice(device) && value != nullptr &&
                    (is_reserved || attribute == CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT),
                [&](State&) {
                  *static_cast<cuuint64_t*>(value) =
                      is_reserved ? GpuAt(device).graph_reserved : GpuAt(device).graph_used;
                });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
