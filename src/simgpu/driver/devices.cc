// Devices and contexts.
#include <cstring>

#include "simgpu/driver/state.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.
using namespace gpuslice::simgpu;

namespace {

constexpr std::uint64_t kLeastStack = 1024;

std::uint64_t ContextBytes(CUdevice device) {
  return static_cast<std::uint64_t>(GpuAt(device).model.context_mib) * kMiB;
}

std::uint64_t StackBytes(CUdevice device, std::uint64_t limit) {
  const Model& model = GpuAt(device).model;
  return (limit - kLeastStack) * static_cast<std::uint64_t>(model.processors * model.threads_per_processor);
}

// The last 32 hexadecimal digits.
CUuuid BytesOfUuid(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isxdigit(c) == 0; });
  text.insert(0, 32, '0');
  CUuuid uuid{};
  std::size_t at = text.size() - 32;
  for (char& byte : uuid.bytes)
    byte = static_cast<char>(std::stoi(text.substr(std::exchange(at, at + 2), 2), nullptr, 16));
  return uuid;
}

bool Activate(CUctx_st& context, CUdevice device) {
  if (!context.is_active && !Take(device, ContextBytes(device))) return false;
  if (!context.is_active) {
    context = {.device = device,
               .is_active = true,
               .users = context.users,
               .lives = context.lives + 1,
               .stack_limit = kLeastStack};
  }
  ++context.users;
  return true;
}

// The struct itself stays, because other threads' stacks may still point at it.
void Deactivate(CUctx_st& context) {
  if (!context.is_active) return;
  std::vector<std::uint64_t> owned;
  for (const auto& [key, allocation] : TheState().allocations) {
    if (allocation.owner == &context) owned.push_back(key);
  }
  for (const std::uint64_t key : owned) EndAllocation(key, false);
  // Its streams go with it.
  std::erase_if(TheState().capturing, [&](CUstream stream) { return stream->context == &context; });
  Give(context.device, ContextBytes(context.device) + StackBytes(context.device, context.stack_limit));
  context.is_active = false;
}

template <class Call>
CUresult AnswerForDevice(bool is_valid, CUdevice device, Call call) {
  return Answer(is_valid, [&](State&) -> CUresult {
    if (!IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
    return call(GpuAt(device));
  });
}

template <class Value>
CUresult Set(Value* to, auto value) {
  *to = static_cast<Value>(value);
  return CUDA_SUCCESS;
}

CUresult CreateContext(CUcontext* made, CUdevice device) {
  return AnswerForDevice(made != nullptr, device, [&](Gpu&) {
    auto context = std::make_unique<CUctx_st>();
    if (!Activate(*context, device)) return CUDA_ERROR_OUT_OF_MEMORY;
    *made = context.release();
    ContextStack().push_back(*made);
    return CUDA_SUCCESS;
  });
}

template <class Size>
Size Fitted(std::uint64_t bytes) {
  return static_cast<Size>(std::min<std::uint64_t>(bytes, std::numeric_limits<Size>::max()));
}

std::uint64_t SizeOf(const Gpu& gpu) { return static_cast<std::uint64_t>(gpu.device.card.size.count()); }

template <class Size>
CUresult GetInfo(Size* free, Size* total) {
  return Answer(true, [&](State& state) {
    if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    const Gpu& gpu = GpuAt(CurrentContext()->device);
    if (free != nullptr)
      *free = Fitted<Size>(SizeOf(gpu) - std::min(state.count.Used(gpu.device.position), SizeOf(gpu)));
    if (total != nullptr) *total = Fitted<Size>(SizeOf(gpu));
    return CUDA_SUCCESS;
  });
}

}  // namespace

CUresult gpuslice::simgpu::SetStack(CUctx_st& context, std::uint64_t limit) {
  if (limit > 512 * kLeastStack) return CUDA_ERROR_INVALID_VALUE;
  limit = std::max(limit, kLeastStack);
  std::uint64_t held = StackBytes(context.device, context.stack_limit);
  if (!Resize(context.device, held, StackBytes(context.device, limit))) return CUDA_ERROR_OUT_OF_MEMORY;
  context.stack_limit = limit;
  return CUDA_SUCCESS;
}

// The next call that takes or frees memory in a context fails with this.
extern "C" [[gnu::visibility("default")]] void simgpuFailNextCall(CUresult failure) {
  Answer(true, [&](State& state) { state.injected_failure = failure; });
}

CUresult cuInit(unsigned flags) {
  State& state = TheState();
  const std::scoped_lock lock(state.mutex);
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (!state.gpus.empty()) return CUDA_SUCCESS;
  std::vector<Device> devices = FindComputeDevices();
  if (const char* visible = VariableOr("CUDA_VISIBLE_DEVICES", nullptr)) devices = Select(devices, visible);
  if (devices.empty()) return CUDA_ERROR_NO_DEVICE;
  // A process that can use a MIG device gets the first, and nothing else.
  if (const auto mig =
          std::ranges::find_if(devices, [](const Device& it) { return it.instance.has_value(); });
      mig != devices.end())
    devices = std::vector{*mig};
  state.count.Join();
  for (Device& device : devices) {
    CUmemoryPool pool =
        &state.pools.emplace_back(CUmemPoolHandle_st{.device = static_cast<CUdevice>(state.gpus.size())});
    const Model& model = ModelNamed(device.card.model);
    state.gpus.push_back(
        {.device = std::move(device), .model = model, .default_pool = pool, .current_pool = pool});
  }
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  return version != nullptr ? Set(version, NumberOr("GPUSLICE_SIM_CUDA_VERSION", CUDA_VERSION))
                            : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  switch (error) {
    case CUDA_SUCCESS:
      return Set(name, "CUDA_SUCCESS");
    case CUDA_ERROR_INVALID_VALUE:
      return Set(name, "CUDA_ERROR_INVALID_VALUE");
    case CUDA_ERROR_OUT_OF_MEMORY:
      return Set(name, "CUDA_ERROR_OUT_OF_MEMORY");
    case CUDA_ERROR_NOT_INITIALIZED:
      return Set(name, "CUDA_ERROR_NOT_INITIALIZED");
    case CUDA_ERROR_NO_DEVICE:
      return Set(name, "CUDA_ERROR_NO_DEVICE");
    case CUDA_ERROR_INVALID_CONTEXT:
      return Set(name, "CUDA_ERROR_INVALID_CONTEXT");
    case CUDA_ERROR_NOT_READY:
      return Set(name, "CUDA_ERROR_NOT_READY");
    case CUDA_ERROR_NOT_PERMITTED:
      return Set(name, "CUDA_ERROR_NOT_PERMITTED");
    default:
      return Set(name, "CUDA_ERROR_UNKNOWN");
  }
}
CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuDeviceGetCount(int* count) {
  return Answer(count != nullptr, [&](State& state) { return Set(count, state.gpus.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return AnswerForDevice(device != nullptr, ordinal, [&](Gpu&) { return Set(device, ordinal); });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return AnswerForDevice(name != nullptr && length > 0, device, [&](Gpu& gpu) {
    return Set(name + gpu.device.card.model.copy(name, static_cast<std::size_t>(length - 1)), '\0');
  });
}

// Only the second version tells a MIG device from its parent.
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return AnswerForDevice(uuid != nullptr, device, [&](Gpu& gpu) {
    return Set(uuid, BytesOfUuid(gpu.device.instance ? gpu.device.parent_uuid : gpu.device.uuid));
  });
}
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return AnswerForDevice(uuid != nullptr, device,
                         [&](Gpu& gpu) { return Set(uuid, BytesOfUuid(gpu.device.uuid)); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return AnswerForDevice(value != nullptr, device, [&](Gpu& gpu) {
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return Set(value, gpu.model.processors);
      case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
        return Set(value, gpu.model.threads_per_processor);
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return Set(value, gpu.model.major);
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return Set(value, gpu.model.minor);
      case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
      case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
      case CU_DEVICE_ATTRIBUTE_DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED:
        return Set(value, 1);
      default:
        return Set(value, 0);
    }
  });
}

CUresult cuDeviceTotalMem(unsigned* bytes, CUdevice device) {
  return AnswerForDevice(bytes != nullptr, device,
                         [&](Gpu& gpu) { return Set(bytes, Fitted<unsigned>(SizeOf(gpu))); });
}
CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  return AnswerForDevice(bytes != nullptr, device, [&](Gpu& gpu) { return Set(bytes, SizeOf(gpu)); });
}
CUresult cuMemGetInfo(unsigned* free, unsigned* total) { return GetInfo(free, total); }
CUresult cuMemGetInfo_v2(size_t* free, size_t* total) { return GetInfo(free, total); }

CUresult cuCtxCreate(CUcontext* made, unsigned /*flags*/, CUdevice device) {
  return CreateContext(made, device);
}
CUresult cuCtxCreate_v2(CUcontext* made, unsigned /*flags*/, CUdevice device) {
  return CreateContext(made, device);
}
CUresult cuCtxCreate_v3(CUcontext* made, CUexecAffinityParam* /*affinity*/, int /*count*/, unsigned /*flags*/,
                        CUdevice device) {
  return CreateContext(made, device);
}
CUresult cuCtxCreate_v4(CUcontext* made, CUctxCreateParams* /*parameters*/, unsigned /*flags*/,
                        CUdevice device) {
  return CreateContext(made, device);
}
CUresult cuGreenCtxCreate(CUgreenCtx* made, CUdevResourceDesc /*resources*/, CUdevice device,
                          unsigned /*flags*/) {
  CUcontext primary = nullptr;
  const CUresult result =
      made != nullptr ? cuDevicePrimaryCtxRetain(&primary, device) : CUDA_ERROR_INVALID_VALUE;
  if (result != CUDA_SUCCESS) return result;
  return Set(made, reinterpret_cast<CUgreenCtx>(
                       new CUctx_st{.device = device, .is_active = true, .primary = primary}));
}

CUresult cuCtxFromGreenCtx(CUcontext* converted, CUgreenCtx green) {
  return Answer(converted != nullptr && green != nullptr,
                [&](State&) { *converted = reinterpret_cast<CUcontext>(green); });
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  return Answer(context != nullptr, [&](State&) {
    if (!context->is_active) return CUDA_ERROR_INVALID_CONTEXT;
    if (CurrentContext() == context) ContextStack().pop_back();
    Deactivate(*context);
    return CUDA_SUCCESS;
  });
}
CUresult cuCtxDestroy(CUcontext context) { return cuCtxDestroy_v2(context); }

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  auto* context = reinterpret_cast<CUcontext>(green);
  const CUresult result = Answer(context != nullptr, [&](State&) {
    return std::exchange(context->is_active, false) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
  });
  return result == CUDA_SUCCESS ? cuDevicePrimaryCtxRelease_v2(context->device) : result;
}

CUresult cuCtxAttach(CUcontext* attached, unsigned /*flags*/) {
  return AnswerInContext(attached != nullptr, [&](State&, CUctx_st& context) {
    ++context.users;
    return Set(attached, &context);
  });
}

CUresult cuCtxDetach(CUcontext context) {
  bool is_last = false;
  const CUresult result = Answer(context != nullptr, [&](State&) { is_last = --context->users == 0; });
  return is_last ? cuCtxDestroy_v2(context) : result;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* retained, CUdevice device) {
  return AnswerForDevice(retained != nullptr, device, [&](Gpu& gpu) {
    return Activate(gpu.primary, device) ? Set(retained, &gpu.primary) : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return AnswerForDevice(true, device, [](Gpu& gpu) {
    if (gpu.primary.users == 0) return CUDA_ERROR_INVALID_CONTEXT;
    if (--gpu.primary.users == 0) Deactivate(gpu.primary);
    return CUDA_SUCCESS;
  });
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return cuDevicePrimaryCtxRelease_v2(device); }

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return AnswerForDevice(true, device, [](Gpu& gpu) {
    Deactivate(gpu.primary);
    return CUDA_SUCCESS;
  });
}
CUresult cuDevicePrimaryCtxReset(CUdevice device) { return cuDevicePrimaryCtxReset_v2(device); }

// As in the driver, this reads only the thread's own state.
CUresult cuCtxGetCurrent(CUcontext* context) {
  const std::vector<CUcontext>& stack = ContextStack();
  return context != nullptr ? Set(context, stack.empty() ? nullptr : stack.back()) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return Answer(true, [&](State&) {
    if (!ContextStack().empty()) ContextStack().pop_back();
    if (context != nullptr) ContextStack().push_back(context);
  });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return Answer(context != nullptr, [&](State&) { ContextStack().push_back(context); });
}

CUresult cuCtxPopCurrent_v2(CUcontext* popped) {
  if (popped != nullptr) cuCtxGetCurrent(popped);
  return cuCtxSetCurrent(nullptr);
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return Answer(device != nullptr, [&](State&) {
    return CurrentContext() != nullptr ? Set(device, CurrentContext()->device) : CUDA_ERROR_INVALID_CONTEXT;
  });
}

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  return Answer(value != nullptr && CurrentContext() != nullptr, [&](State&) {
    return limit == CU_LIMIT_STACK_SIZE ? Set(value, CurrentContext()->stack_limit)
                                        : CUDA_ERROR_UNSUPPORTED_LIMIT;
  });
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  WaitForGpu();
  return AnswerInContext(true, [&](State&, CUctx_st& context) {
    return limit == CU_LIMIT_STACK_SIZE ? SetStack(context, value) : CUDA_ERROR_UNSUPPORTED_LIMIT;
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
