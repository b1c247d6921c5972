// Modules and launches. Any image loads, and any name is a function. A kernel runs for as many microseconds
// as its first parameter says.
#include "simgpu/driver/kernels.h"

#include <cstring>
#include <thread>

#include "model/quantity.h"
#include "simgpu/driver/streams.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.
using namespace gpuslice::simgpu;

struct CUfunc_st {
  std::uint64_t stack_bytes = 0;
  bool is_collective = false;
};

namespace {

constexpr std::size_t kQueueLength = 1024;

// The parameters are all 32-bit counts, given one by one or in a buffer.
std::uint32_t ParameterAt(std::size_t position, void** arguments, void** extra) {
  const char* place = arguments != nullptr ? static_cast<const char*>(arguments[position]) : nullptr;
  for (; arguments == nullptr && extra != nullptr && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) place = static_cast<const char*>(extra[1]) + (4 * position);
  }
  std::uint32_t value = 0;
  if (place != nullptr) std::memcpy(&value, place, sizeof value);
  return value;
}

bool Change(Gpu& gpu, const SharedTimelines::Edit& edit) {
  Timeline::Client queue = gpu.queue;
  const bool has_joined = TheState().timelines.Change(
      gpu.device.position, [&](Timeline& timeline, std::size_t client, Markers& markers) {
        edit(timeline, client, markers);
        queue = timeline.client(client);
      });
  gpu.queue = queue;
  while (!gpu.launches.empty() && gpu.launches.front() <= queue.done) gpu.launches.pop_front();
  return has_joined;
}

// Null while the stream is captured, or has no context.
Gpu* GpuRunning(CUstream handle) {
  const CUstream_st& stream = *StreamOf(handle);
  return stream.capture == nullptr && stream.context != nullptr ? &GpuAt(stream.context->device) : nullptr;
}

}  // namespace

Kernel gpuslice::simgpu::KernelOf(CUfunction function, void** arguments, void** extra) {
  Kernel kernel{.nanoseconds = std::uint64_t{ParameterAt(0, arguments, extra)} * 1000};
  if (function == nullptr || !function->is_collective) return kernel;
  kernel.nanoseconds = std::max<std::uint64_t>(kernel.nanoseconds, 1);
  kernel.collective = {.group = ParameterAt(1, arguments, extra),
                       .rank = ParameterAt(2, arguments, extra),
                       .ranks = ParameterAt(3, arguments, extra)};
  return kernel;
}

bool gpuslice::simgpu::HasReached(Gpu& gpu, std::uint64_t position) {
  if (gpu.queue.done < position) Change(gpu, [](Timeline&, std::size_t, Markers&) {});
  return gpu.queue.done >= position;
}

std::unique_lock<std::mutex> gpuslice::simgpu::WaitOn(Gpu& gpu, const std::function<bool()>& is_over) {
  std::unique_lock lock(TheState().mutex);
  while (!is_over()) {
    // Its next kernel cannot end before its own time has passed.
    const std::uint64_t least = gpu.launches.empty() ? 0 : gpu.launches.front() - gpu.queue.done;
    lock.unlock();
    std::this_thread::sleep_for(
        std::chrono::nanoseconds(std::clamp<std::uint64_t>(least, 100'000, 10'000'000)));
    lock.lock();
    HasReached(gpu, gpu.queue.queued);
  }
  return lock;
}

void gpuslice::simgpu::WaitForKernels(CUstream stream) {
  std::unique_lock lock(TheState().mutex);
  Gpu* gpu = GpuRunning(stream);
  if (gpu == nullptr) return;
  const std::uint64_t end = gpu->queue.queued;
  lock.unlock();
  WaitOn(*gpu, [&] { return HasReached(*gpu, end); });
}

CUresult gpuslice::simgpu::Submit(std::span<const Kernel> kernels, CUstream stream) {
  std::unique_lock lock(TheState().mutex);
  Gpu* gpu = GpuRunning(stream);
  if (CUgraph capture = StreamOf(stream)->capture) {
    for (const Kernel& kernel : kernels) AddKernelNode(*capture, kernel);
  }
  if (gpu == nullptr || std::ranges::all_of(kernels, [](const Kernel& it) { return it.nanoseconds == 0; }))
    return CUDA_SUCCESS;
  const auto collectives = static_cast<std::uint32_t>(
      std::ranges::count_if(kernels, [](const Kernel& it) { return it.collective.ranks > 0; }));
  if (collectives > kMostMarkers) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  lock.unlock();
  lock = WaitOn(*gpu, [&] {
    return gpu->launches.size() < kQueueLength &&
           gpu->queue.markers_queued - gpu->queue.markers_done + collectives <= kMostMarkers;
  });
  std::vector<Kernel> numbered(kernels.begin(), kernels.end());
  for (auto& [nanoseconds, collective] : numbered) {
    if (collective.ranks > 0) collective.round = ++TheState().rounds[{collective.group, collective.rank}];
  }
  if (collectives > 0) CollectEventTimes(*gpu);
  const bool has_joined = Change(*gpu, [&](Timeline& timeline, std::size_t client, Markers& markers) {
    for (const Kernel& kernel : numbered) {
      if (kernel.collective.ranks > 0) timeline.Mark(client, kernel.collective, markers);
      timeline.Launch(client, kernel.nanoseconds);
    }
  });
  if (!has_joined) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  gpu->launches.push_back(gpu->queue.queued);
  return CUDA_SUCCESS;
}

std::shared_ptr<const std::uint64_t> gpuslice::simgpu::MarkTime(Gpu& gpu) {
  CollectEventTimes(gpu);
  TimedEvent timed{.time = std::make_shared<std::uint64_t>()};
  if (!Change(gpu, [&](Timeline& timeline, std::size_t client, Markers& markers) {
        timed.number = timeline.client(client).markers_queued;
        timed.marker = &timeline.Mark(client, {}, markers);
      }))
    return timed.time;
  return gpu.timed_events.emplace_back(std::move(timed)).time;
}

void gpuslice::simgpu::CollectEventTimes(Gpu& gpu) {
  for (auto& events = gpu.timed_events; !events.empty() && events.front().number < gpu.queue.markers_done;
       events.pop_front())
    *events.front().time = events.front().marker->reached_at;
}

CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  return AnswerInContext(module != nullptr, [&](State&, CUctx_st& context) {
    *module = reinterpret_cast<CUmodule>(&context);
    return CUDA_SUCCESS;
  });
}
CUresult cuModuleLoad(CUmodule* module, const char* file) { return cuModuleLoadData(module, file); }
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return cuModuleLoadData(module, image);
}
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned /*count*/,
                            CUjit_option* /*options*/, void** /*values*/) {
  return cuModuleLoadData(module, image);
}
CUresult cuModuleUnload(CUmodule module) {
  return Answer(module != nullptr, [](State&) {});
}

// A kernel whose name is a size, such as "16Ki", needs a stack of that size for each thread.
CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  return Answer(function != nullptr && name != nullptr, [&](State&) {
    *function =
        new CUfunc_st{.stack_bytes = static_cast<std::uint64_t>(gpuslice::ParseQuantity(name).value_or(0)),
                      .is_collective = std::string_view(name) == "simgpu_collective"};
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned /*x*/, unsigned /*y*/, unsigned /*z*/,
                        unsigned /*block_x*/, unsigned /*block_y*/, unsigned /*block_z*/, unsigned /*shared*/,
                        CUstream stream, void** arguments, void** extra) {
  const CUresult result = AnswerInContext(true, [&](State&, CUctx_st& context) {
    return function != nullptr && function->stack_bytes > context.stack_limit
               ? SetStack(context, function->stack_bytes)
               : CUDA_SUCCESS;
  });
  const Kernel kernel = KernelOf(function, arguments, extra);
  return result == CUDA_SUCCESS ? Submit({&kernel, 1}, stream) : result;
}
CUresult cuLaunchKernel_ptsz(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                             unsigned block_y, unsigned block_z, unsigned shared, CUstream stream,
                             void** arguments, void** extra) {
  return cuLaunchKernel(function, x, y, z, block_x, block_y, block_z, shared, PerThread(stream), arguments,
                        extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                                   unsigned block_y, unsigned block_z, unsigned shared, CUstream stream,
                                   void** arguments) {
  return cuLaunchKernel(function, x, y, z, block_x, block_y, block_z, shared, stream, arguments, nullptr);
}
CUresult cuLaunchCooperativeKernel_ptsz(CUfunction function, unsigned x, unsigned y, unsigned z,
                                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                        CUstream stream, void** arguments) {
  return cuLaunchKernel_ptsz(function, x, y, z, block_x, block_y, block_z, shared, stream, arguments,
                             nullptr);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  if (config == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, config->hStream, arguments, extra);
}
CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig* config, CUfunction function, void** arguments,
                               void** extra) {
  if (config == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return cuLaunchKernel_ptsz(function, 1, 1, 1, 1, 1, 1, 0, config->hStream, arguments, extra);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
