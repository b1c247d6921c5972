#include "limiter/graphs.h"

#include <utility>

#include "limiter/captures.h"
#include "limiter/card_usage.h"
#include "limiter/contexts.h"
#include "limiter/launches.h"
#include "limiter/pools.h"

namespace gpuslice::limiter {
namespace {

struct Extent {
  Card card;
  std::uint64_t start;
  std::uint64_t end;
};

// Adds what the graph's allocation nodes cover. Nodes whose lives do not overlap are given the same
// addresses. NOLINTNEXTLINE(misc-no-recursion): as deep as the program nested its graphs.
void AddNeeds(CUgraph graph, BytesByCard& needs) {
  std::size_t count = 0;
  if (DRIVER(cuGraphGetNodes)(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return;
  auto* nodes = Make<CUgraphNode>(count);
  auto* extents = Make<Extent>(count);
  std::size_t found = 0;
  DRIVER(cuGraphGetNodes)(graph, nodes, &count);
  for (CUgraphNode node : std::span(nodes, count)) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation{};
    CUgraph child = nullptr;
    DRIVER(cuGraphNodeGetType)(node, &type);
    if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
        DRIVER(cuGraphChildGraphNodeGetGraph)(node, &child) == CUDA_SUCCESS) {
      AddNeeds(child, needs);
    } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
               DRIVER(cuGraphMemAllocNodeGetParams)(node, &allocation) == CUDA_SUCCESS) {
      extents[found++] = {.card = CardAt(allocation.poolProps.location),
                          .start = allocation.dptr,
                          .end = allocation.dptr + Capped(allocation.bytesize)};
    }
  }
  std::sort(extents, extents + found, [](const Extent& a, const Extent& b) { return a.start < b.start; });
  std::uint64_t covered_to = 0;
  for (const Extent& extent : std::span(extents, found)) {
    if (extent.card != kNoCard)
      needs[extent.card] = Capped(needs[extent.card] + Less(extent.end, std::max(extent.start, covered_to)));
    covered_to = std::max(covered_to, extent.end);
  }
  std::free(static_cast<void*>(nodes));
  std::free(extents);
}

BytesByCard NeedsOf(CUgraph graph) {
  BytesByCard needs{};
  AddNeeds(graph, needs);
  return needs;
}

void ForgetGraph(CUgraphExec graph) {
  BytesByCard* needs = nullptr;
  if (!records.graphs.Take(KeyOf(graph), needs)) return;
  std::free(needs);
  for (GraphMemory& memory : records.graph_memory) {
    if (memory.backed == graph) memory.backed = nullptr;
  }
}

void RememberGraph(CUgraphExec graph, const BytesByCard& needs) {
  ForgetGraph(graph);
  if (needs != BytesByCard{}) *(records.graphs.Put(KeyOf(graph)) = Make<BytesByCard>()) = needs;
}

std::uint64_t GraphBytes(Card card, CUgraphMem_attribute attribute, std::uint64_t otherwise) {
  cuuint64_t bytes = 0;
  return DRIVER(cuDeviceGetGraphMemAttribute)(records.usages[card].device, attribute, &bytes) == CUDA_SUCCESS
             ? bytes
             : otherwise;
}

// What has been reserved for a launch that is under way stays charged.
void SettleGraphs(Card card) {
  GraphMemory& memory = records.graph_memory[card];
  std::uint64_t held = GraphBytes(card, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, memory.charged);
  if (memory.promised > 0) held = std::max(held, memory.charged);
  if (held < memory.charged) memory.backed = nullptr;
  Settle(card, std::exchange(memory.charged, held), held);
}

// Graphs share the memory that none of them is using.
bool ReserveForGraph(Card card, CUgraphExec graph, std::uint64_t need) {
  GraphMemory& memory = records.graph_memory[card];
  const auto lacking = [&]() -> std::uint64_t {
    if (memory.trims > 0) return RoundUp(need, kPoolStep);
    if (graph != nullptr && memory.backed == graph) return 0;
    const std::uint64_t busy =
        GraphBytes(card, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, memory.charged) + memory.promised;
    return RoundUp(Less(need, Less(memory.charged, busy)), kPoolStep);
  };
  const std::optional<std::uint64_t> growth = ReserveLacking(card, lacking);
  if (!growth) return false;
  memory.charged += *growth;
  memory.promised += need;
  return true;
}

// Makes a call that backs a graph with memory. Needs the Lock. `graph` is null while it has no handle yet.
CUresult Back(const Call& forward, CUgraphExec graph, const BytesByCard& needs) {
  Card reserved = 0;
  for (; reserved < needs.size(); ++reserved) {
    if (needs[reserved] == 0) continue;
    if (!ReserveForGraph(reserved, graph, needs[reserved])) break;
    BeginCall(reserved);
  }
  const CUresult result = reserved == needs.size() ? WithoutLock(forward) : CUDA_ERROR_OUT_OF_MEMORY;
  for (Card card = 0; card < reserved; ++card) {
    if (needs[card] == 0) continue;
    EndCall(card);
    records.graph_memory[card].promised -= needs[card];
    SettleGraphs(card);
    if (result == CUDA_SUCCESS) records.graph_memory[card].backed = graph;
  }
  return result;
}

CUresult UploadOrLaunch(const Call& forward, CUgraphExec graph) {
  {
    const Lock lock;
    // A copy, because the record can change while the Lock is given up.
    if (const BytesByCard* const* needs = records.graphs.Find(KeyOf(graph)))
      return Back(forward, graph, BytesByCard(**needs));
  }
  return forward();
}

// To the gate, a graph is one launch.
CUresult LaunchGraph(const Call& forward, CUgraphExec graph, CUstream stream) {
  return Launch([&] { return UploadOrLaunch(forward, graph); }, stream);
}

CUresult DestroyGraph(const Call& forward, CUgraphExec graph) {
  const Lock lock;
  ForgetGraph(graph);
  return WithoutLock(forward);
}

CUresult Instantiate(const Call& forward, const CUgraphExec* made, CUgraph graph, std::uint64_t flags) {
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) == 0)
    return Afterwards(forward(), [&] { RememberGraph(*made, NeedsOf(graph)); });
  const Lock lock;
  const BytesByCard needs = NeedsOf(graph);
  const CUresult result = Back(forward, nullptr, needs);
  if (result == CUDA_SUCCESS) RememberGraph(*made, needs);
  return result;
}

std::uint64_t FlagsOf(const CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  return parameters != nullptr ? parameters->flags : 0;
}

}  // namespace

void RefreshGraphs(Card card) {
  if (card != kNoCard && records.graph_memory[card].charged > 0) SettleGraphs(card);
}

void TrimGraphs(Card card) {
  GraphMemory& memory = records.graph_memory[card];
  if (memory.charged == 0 || memory.promised > 0) return;
  ++memory.trims;
  CallOutsideCaptures(
      [device = records.usages[card].device] { return DRIVER(cuDeviceGraphMemTrim)(device); });
  --memory.trims;
  RefreshGraphs(card);
}

}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
HOOK(cuGraphInstantiate,
     (CUgraphExec * phGraphExec, CUgraph hGraph, CUgraphNode* phErrorNode, char* logBuffer,
      size_t bufferSize),
     (phGraphExec, hGraph, phErrorNode, logBuffer, bufferSize), Instantiate(forward, phGraphExec, hGraph, 0))
HOOK(cuGraphInstantiate_v2,
     (CUgraphExec * phGraphExec, CUgraph hGraph, CUgraphNode* phErrorNode, char* logBuffer,
      size_t bufferSize),
     (phGraphExec, hGraph, phErrorNode, logBuffer, bufferSize), Instantiate(forward, phGraphExec, hGraph, 0))
HOOK(cuGraphInstantiateWithFlags, (CUgraphExec * phGraphExec, CUgraph hGraph, unsigned long long flags),
     (phGraphExec, hGraph, flags), Instantiate(forward, phGraphExec, hGraph, flags))
HOOK(cuGraphInstantiateWithParams,
     (CUgraphExec * phGraphExec, CUgraph hGraph, CUDA_GRAPH_INSTANTIATE_PARAMS* instantiateParams),
     (phGraphExec, hGraph, instantiateParams),
     Instantiate(forward, phGraphExec, hGraph, FlagsOf(instantiateParams)))
HOOK(cuGraphInstantiateWithParams_ptsz,
     (CUgraphExec * phGraphExec, CUgraph hGraph, CUDA_GRAPH_INSTANTIATE_PARAMS* instantiateParams),
     (phGraphExec, hGraph, instantiateParams),
     Instantiate(forward, phGraphExec, hGraph, FlagsOf(instantiateParams)))
HOOK(cuGraphExecUpdate,
     (CUgraphExec hGraphExec, CUgraph hGraph, CUgraphNode* hErrorNode_out,
      CUgraphExecUpdateResult* updateResult_out),
     (hGraphExec, hGraph, hErrorNode_out, updateResult_out),
     Afterwards(forward(), [&] { RememberGraph(hGraphExec, NeedsOf(hGraph)); }))
HOOK(cuGraphExecUpdate_v2, (CUgraphExec hGraphExec, CUgraph hGraph, CUgraphExecUpdateResultInfo* resultInfo),
     (hGraphExec, hGraph, resultInfo),
     Afterwards(forward(), [&] { RememberGraph(hGraphExec, NeedsOf(hGraph)); }))
HOOK(cuGraphUpload, (CUgraphExec hGraph, CUstream hStream), (hGraph, hStream),
     UploadOrLaunch(forward, hGraph))
HOOK(cuGraphUpload_ptsz, (CUgraphExec hGraphExec, CUstream hStream), (hGraphExec, hStream),
     UploadOrLaunch(forward, hGraphExec))
HOOK(cuGraphLaunch, (CUgraphExec hGraph, CUstream hStream), (hGraph, hStream),
     LaunchGraph(forward, hGraph, hStream))
HOOK(cuGraphLaunch_ptsz, (CUgraphExec hGraphExec, CUstream hStream), (hGraphExec, hStream),
     LaunchGraph(forward, hGraphExec, PerThread(hStream)))
HOOK(cuGraphExecDestroy, (CUgraphExec hGraphExec), (hGraphExec), DestroyGraph(forward, hGraphExec))
HOOK(cuDeviceGraphMemTrim, (CUdevice device), (device),
     Afterwards(forward(), [&] { RefreshGraphs(CardOf(device)); }))
// NOLINTEND(readability-identifier-naming)
