#include "simgpu/driver/state.h"

#include <pthread.h>

namespace gpuslice::simgpu {
namespace {

// Never destroyed, since a thread can call the driver while the program exits.
State*& StatePointer() {
  static State* state = [] {
    pthread_atfork(nullptr, nullptr, [] {
      StatePointer() = new State;
      ContextStack().clear();
    });
    return new State;
  }();
  return state;
}

}  // namespace

State& TheState() { return *StatePointer(); }

CUdeviceptr Addresses::Take(std::uint64_t bytes) {
  std::vector<CUdeviceptr>& freed = free_[bytes];
  if (freed.empty()) return std::exchange(next_, next_ + bytes);
  const CUdeviceptr address = freed.back();
  freed.pop_back();
  return address;
}

std::vector<CUcontext>& ContextStack() {
  thread_local std::vector<CUcontext> stack;
  return stack;
}

CUcontext CurrentContext() {
  const std::vector<CUcontext>& stack = ContextStack();
  if (stack.empty() || !stack.back()->is_active) return nullptr;
  return stack.back()->primary != nullptr ? stack.back()->primary : stack.back();
}

bool IsDevice(CUdevice device) { return device >= 0 && device < std::ssize(TheState().gpus); }

Gpu& GpuAt(CUdevice device) { return TheState().gpus[static_cast<std::size_t>(device)]; }

CUdevice DeviceAt(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : kHost;
}

bool Take(CUdevice device, std::uint64_t bytes) {
  if (device == kHost) return true;
  const Device& card = GpuAt(device).device;
  return TheState().count.Take(card.position, bytes, static_cast<std::uint64_t>(card.card.size.count()));
}

void Give(CUdevice device, std::uint64_t bytes) {
  if (device != kHost) TheState().count.Give(GpuAt(device).device.position, bytes);
}

void WaitForGpu() {
  State& state = TheState();
  if (!state.has_waited) return;
  std::unique_lock lock(state.mutex);
  if (CurrentContext() == nullptr) return;
  const Gpu& gpu = GpuAt(CurrentContext()->device);
  ++state.waiting_threads;
  state.written.wait(lock, [&] { return gpu.awaited.empty(); });
  --state.waiting_threads;
}

bool Resize(CUdevice device, std::uint64_t& held, std::uint64_t wanted) {
  if (wanted > held && !Take(device, wanted - held)) return false;
  if (wanted < held) Give(device, held - wanted);
  held = wanted;
  return true;
}

CUresult EndAllocation(std::uint64_t key, bool is_asynchronous) {
  const auto ended = TheState().allocations.extract(key);
  if (ended.empty()) return key == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  ended.mapped().end(is_asynchronous);
  return CUDA_SUCCESS;
}

}  // namespace gpuslice::simgpu
