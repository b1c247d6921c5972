#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

#include "limiter/freestanding/nvidia.h"
#include "simgpu/driver/machine.h"
#include "simgpu/driver/physical_count.h"
#include "simgpu/driver/shared_timelines.h"

// The state of the stand-in libcuda.so.1. It counts memory as an H200 does, but stores no data, and a kernel
// only takes time.
namespace gpuslice::simgpu {

struct Kernel {
  std::uint64_t nanoseconds = 0;
  Collective collective;
};

}  // namespace gpuslice::simgpu

// NOLINTBEGIN(readability-identifier-naming): the structs behind NVIDIA's handles have NVIDIA's names.
struct CUctx_st {
  CUdevice device = 0;
  bool is_active = false;
  int users = 0;
  int lives = 0;                // A primary context keeps its handle through a reset.
  CUcontext primary = nullptr;  // Only of a green context, which is a view of that.
  std::uint64_t stack_limit = 0;
  std::set<std::pair<std::uint64_t, CUdeviceptr>> holes;  // In the pages of small blocks, by size.
};

struct CUmemPoolHandle_st {
  CUdevice device = 0;
  bool is_destroyed = false;
  std::uint64_t reserved = 0;
  std::uint64_t used = 0;
  std::uint64_t unsynchronized = 0;  // Freed, and so reusable, but not yet to be released.
  std::uint64_t threshold = 0;
};

struct CUgraphNode_st {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  CUDA_MEM_ALLOC_NODE_PARAMS memory{};
  gpuslice::simgpu::Kernel kernel;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
  std::multimap<std::uint64_t, CUdeviceptr> freed;  // Addresses that later nodes reuse, by size.
};

struct CUstream_st {
  CUcontext context = nullptr;
  CUgraph capture = nullptr;
  bool is_ruined = false;
};
// NOLINTEND(readability-identifier-naming)

namespace gpuslice::simgpu {

template <class T>
std::uint64_t KeyOf(T* handle) {
  return reinterpret_cast<std::uint64_t>(handle);
}

inline constexpr CUdevice kHost = -1;
inline constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;
inline constexpr std::uint64_t kPage = 2 * kMiB;
inline constexpr std::uint64_t kPoolStep = 32 * kMiB;

constexpr std::uint64_t RoundUp(std::uint64_t bytes, std::uint64_t unit) {
  return (std::min(bytes, std::uint64_t{1} << 60) + unit - 1) / unit * unit;
}

// Hands freed addresses out again at once, as the driver does.
class Addresses {
 public:
  explicit Addresses(CUdeviceptr first) : next_(first) {}
  CUdeviceptr Take(std::uint64_t bytes);
  void Give(CUdeviceptr address, std::uint64_t bytes) { free_[bytes].push_back(address); }

 private:
  CUdeviceptr next_;
  std::unordered_map<std::uint64_t, std::vector<CUdeviceptr>> free_;
};

// Anything that a free or a destroy ends.
struct Allocation {
  CUcontext owner = nullptr;  // Null if it outlives contexts.
  std::function<void(bool is_asynchronous)> end;
};

// Of cuMemCreate. Its bytes return with its last handle or mapping.
class Physical;

struct Mapping {
  std::uint64_t bytes = 0;
  std::shared_ptr<Physical> memory;
};

// One whose time has yet to be read from its marker, which will be used again.
struct TimedEvent {
  std::uint32_t number = 0;
  const Marker* marker = nullptr;
  std::shared_ptr<std::uint64_t> time;
};

struct Gpu {
  Device device;
  Model model;
  std::set<CUdeviceptr> awaited;  // Its queued work goes on when these have been written.
  CUctx_st primary;
  CUmemoryPool default_pool = nullptr;
  CUmemoryPool current_pool = nullptr;
  std::uint64_t graph_reserved = 0;
  std::uint64_t graph_used = 0;
  // This process's queue on the card, as it last saw it, and where each launch in it ends.
  Timeline::Client queue;
  std::deque<std::uint64_t> launches;
  std::deque<TimedEvent> timed_events;
};

struct State {
  std::mutex mutex;
  std::deque<Gpu> gpus;  // Empty before cuInit.
  PhysicalCount count;
  SharedTimelines timelines;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> rounds;  // By group and rank.
  std::atomic<bool> has_waited = false;  // Whether any work was ever made to wait.
  std::condition_variable written;
  int waiting_threads = 0;
  CUresult injected_failure = CUDA_SUCCESS;
  Addresses addresses{CUdeviceptr{1} << 40};
  Addresses legacy_addresses{kPage};
  std::unordered_map<std::uint64_t, Allocation> allocations;  // By address, or by an array's handle.
  std::unordered_map<CUdeviceptr, std::map<CUdeviceptr, std::uint64_t>> holes_by_page;
  std::unordered_map<CUdeviceptr, int> blocks_by_page;
  std::deque<CUmemPoolHandle_st> pools;
  std::set<CUstream> capturing;
  std::multimap<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> handles;
  // By the array or multicast object that they are in, or 0, and then by address or offset.
  std::map<std::pair<std::uint64_t, std::uint64_t>, Mapping> mappings;
};

// A child of fork gets a new one.
State& TheState();

// The calling thread's stack of contexts.
std::vector<CUcontext>& ContextStack();
CUcontext CurrentContext();

bool IsDevice(CUdevice device);
Gpu& GpuAt(CUdevice device);
CUdevice DeviceAt(const CUmemLocation& location);

// Changes what something holds on a device from `held` to `wanted`, unless the card has no room for that.
bool Resize(CUdevice device, std::uint64_t& held, std::uint64_t wanted);
bool Take(CUdevice device, std::uint64_t bytes);
void Give(CUdevice device, std::uint64_t bytes);

// Of each thread that can be resident.
CUresult SetStack(CUctx_st& context, std::uint64_t limit);

CUresult EndAllocation(std::uint64_t key, bool is_asynchronous);

// Blocks until the work on the current context's card has ended. The calls for pools, graphs and virtual
// memory all do so here, which is the worst that a driver might do. Call it without the lock.
void WaitForGpu();

// Runs `call` under the lock if the driver is up and the arguments are valid.
template <class Call>
CUresult Answer(bool is_valid, Call call) {
  State& state = TheState();
  const std::scoped_lock lock(state.mutex);
  if (state.gpus.empty()) return CUDA_ERROR_NOT_INITIALIZED;
  if (!is_valid) return CUDA_ERROR_INVALID_VALUE;
  if constexpr (std::is_void_v<decltype(call(state))>) {
    call(state);
    return CUDA_SUCCESS;
  } else {
    return call(state);
  }
}

// The same for a call that takes or frees memory in the current context, and that a test can make fail.
template <class Call>
CUresult AnswerInContext(bool is_valid, Call call) {
  return Answer(is_valid, [&](State& state) -> CUresult {
    if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    if (state.injected_failure != CUDA_SUCCESS) return std::exchange(state.injected_failure, CUDA_SUCCESS);
    return call(state, *CurrentContext());
  });
}

}  // namespace gpuslice::simgpu
