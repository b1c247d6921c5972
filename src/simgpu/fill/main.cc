// Takes GPU memory in one way until it is refused, for the demo and the tests. It needs only glibc and a
// driver.
#include <dlfcn.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <print>
#include <string>
#include <vector>

#include "limiter/freestanding/nvidia.h"
#include "model/quantity.h"
#include "simgpu/program_options.h"

// The driver's function by the chosen route, and the same for one that has a per-thread twin.
#define CU(function) Route(function, #function)
#define CU_STREAM(function) (Options().at("stream") == "per-thread" ? CU(function##_ptsz) : CU(function))

namespace {

constexpr const char* kUsage =
    "Usage: fill [kind=plain] [route=link] [stream=legacy] [block=256Mi] [most=1Ti] [then=exit]\n"
    "  kind: plain, pitched, managed, pool, own-pool, virtual, array, array3d, mipmap, graph or captured\n"
    "  route: link, dlsym or resolver    stream: legacy or per-thread\n"
    "  then: exit, wait, or repeat (free it all and fill again)\n";

std::map<std::string, std::string>& Options() {
  static std::map<std::string, std::string> given = {{"kind", "plain"},    {"route", "link"},
                                                     {"stream", "legacy"}, {"block", "256Mi"},
                                                     {"most", "1Ti"},      {"then", "exit"}};
  return given;
}

template <class Function>
Function* Route(Function* linked, const std::string& name) {
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_NOW);
  if (Options().at("route") == "link") return linked;
  if (Options().at("route") == "dlsym") return reinterpret_cast<Function*>(dlsym(kDriver, name.c_str()));
  // As the CUDA runtime does it.
  auto* resolve = reinterpret_cast<decltype(cuGetProcAddress_v2)*>(dlsym(kDriver, "cuGetProcAddress_v2"));
  void* found = nullptr;
  resolve(name.substr(0, name.find('_')).c_str(), &found, 12000,
          name.ends_with("_ptsz") ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0, nullptr);
  return reinterpret_cast<Function*>(found);
}

// Takes a block of this size, and sets how to free it.
using Free = std::function<void()>;
using Kind = std::function<CUresult(std::size_t, Free&)>;

CUmemPoolProps OnFirstDevice() {
  CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  return properties;
}

Kind Addressed(const std::function<CUresult(CUdeviceptr*, std::size_t)>& allocate, bool is_ordered = false) {
  return [=](std::size_t size, Free& free) {
    CUdeviceptr address = 0;
    const CUresult result = allocate(&address, size);
    free = [=] { is_ordered ? CU_STREAM(cuMemFreeAsync)(address, nullptr) : CU(cuMemFree_v2)(address); };
    return result;
  };
}

CUresult TakeVirtual(std::size_t size, Free& free) {
  const CUmemAllocationProp where{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = OnFirstDevice().location};
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  if (const CUresult result = CU(cuMemCreate)(&handle, size, &where, 0); result != CUDA_SUCCESS)
    return result;
  CU(cuMemAddressReserve)(&address, size, 0, 0, 0);
  CU(cuMemMap)(address, size, 0, handle, 0);
  free = [=] { CU(cuMemUnmap)(address, size); };
  return CU(cuMemRelease)(handle);
}

CUresult TakeArray(std::size_t size, Free& free) {
  const CUDA_ARRAY_DESCRIPTOR flat{
      .Width = 16384, .Height = size / 65536, .Format = CU_AD_FORMAT_FLOAT, .NumChannels = 1};
  const CUDA_ARRAY3D_DESCRIPTOR deep{
      .Width = 512, .Height = 512, .Depth = size >> 20, .Format = CU_AD_FORMAT_FLOAT, .NumChannels = 1};
  CUarray array = nullptr;
  CUmipmappedArray mipmap = nullptr;
  CUresult result = CUDA_SUCCESS;
  if (Options().at("kind") == "array") result = CU(cuArrayCreate_v2)(&array, &flat);
  if (Options().at("kind") == "array3d") result = CU(cuArray3DCreate_v2)(&array, &deep);
  if (Options().at("kind") == "mipmap") result = CU(cuMipmappedArrayCreate)(&mipmap, &deep, 1);
  free = [=] { array != nullptr ? CU(cuArrayDestroy)(array) : CU(cuMipmappedArrayDestroy)(mipmap); };
  return result;
}

CUresult TakeByGraph(CUdeviceptr* address, std::size_t size) {
  CUgraph graph = nullptr;
  if (Options().at("kind") == "captured") {
    CU_STREAM(cuStreamBeginCapture_v2)(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CU_STREAM(cuMemAllocAsync)(address, size, CU_STREAM_PER_THREAD);
    CU_STREAM(cuStreamEndCapture)(CU_STREAM_PER_THREAD, &graph);
  } else {
    CUDA_MEM_ALLOC_NODE_PARAMS memory{.poolProps = OnFirstDevice(), .bytesize = size};
    CUgraphNode node = nullptr;
    CU(cuGraphCreate)(&graph, 0);
    CU(cuGraphAddMemAllocNode)(&node, graph, nullptr, 0, &memory);
    *address = memory.dptr;
  }
  CUgraphExec executable = nullptr;
  const CUresult made = CU(cuGraphInstantiateWithFlags)(&executable, graph, 0);
  return made == CUDA_SUCCESS ? CU_STREAM(cuGraphLaunch)(executable, nullptr) : made;
}

CUresult TakeFromOwnPool(CUdeviceptr* address, std::size_t size) {
  static CUmemoryPool pool = nullptr;
  const CUmemPoolProps properties = OnFirstDevice();
  if (pool == nullptr) CU(cuMemPoolCreate)(&pool, &properties);
  return CU_STREAM(cuMemAllocFromPoolAsync)(address, size, pool, nullptr);
}

std::map<std::string, Kind> Kinds() {
  return {
      {"plain", Addressed([](CUdeviceptr* to, std::size_t size) { return CU(cuMemAlloc_v2)(to, size); })},
      {"pitched", Addressed([](CUdeviceptr* to, std::size_t size) {
         std::size_t pitch = 0;
         return CU(cuMemAllocPitch_v2)(to, &pitch, 4, size / 512, 4);
       })},
      {"managed", Addressed([](CUdeviceptr* to, std::size_t size) {
         return CU(cuMemAllocManaged)(to, size, CU_MEM_ATTACH_GLOBAL);
       })},
      {"pool", Addressed([](CUdeviceptr* to,
                            std::size_t size) { return CU_STREAM(cuMemAllocAsync)(to, size, nullptr); },
                         true)},
      {"own-pool", Addressed(TakeFromOwnPool, true)},
      {"virtual", TakeVirtual},
      {"array", TakeArray},
      {"array3d", TakeArray},
      {"mipmap", TakeArray},
      {"graph", Addressed(TakeByGraph)},
      {"captured", Addressed(TakeByGraph, true)},
  };
}

const char* NameOf(CUresult result) {
  const char* name = "an unknown error";
  cuGetErrorName(result, &name);
  return name;
}

std::size_t SizeOption(const char* name) {
  return static_cast<std::size_t>(
      gpuslice::ParseSize(Options().at(name)).value_or(gpuslice::Bytes()).count());
}

std::vector<Free> Fill(const Kind& kind) {
  const std::size_t block = SizeOption("block");
  std::vector<Free> blocks;
  CUresult result = CUDA_SUCCESS;
  while (result == CUDA_SUCCESS && (blocks.size() + 1) * block <= SizeOption("most")) {
    Free free;
    result = kind(block, free);
    if (result == CUDA_SUCCESS) blocks.push_back(std::move(free));
  }
  std::size_t total = 0;
  CU(cuDeviceTotalMem_v2)(&total, 0);
  std::println("got {} MiB on a card of {} MiB, {}{}", blocks.size() * block >> 20, total >> 20,
               result == CUDA_SUCCESS ? "all that it wanted" : "then ",
               result == CUDA_SUCCESS ? "" : NameOf(result));
  std::fflush(stdout);
  return blocks;
}

// A container's first process ignores the signals that it has no handler for.
void WaitToBeEnded() {
  for (const int ending : {SIGTERM, SIGINT}) std::signal(ending, [](int) { _exit(0); });
  pause();
}

bool ReadOptions(const std::vector<std::string>& arguments) {
  if (!gpuslice::simgpu::ReadWords(arguments, Options())) return false;
  const auto is_among = [](const char* name, std::initializer_list<std::string_view> values) {
    return std::ranges::contains(values, Options().at(name));
  };
  return Kinds().contains(Options().at("kind")) && SizeOption("block") > 0 && SizeOption("most") > 0 &&
         is_among("route", {"link", "dlsym", "resolver"}) && is_among("stream", {"legacy", "per-thread"}) &&
         is_among("then", {"exit", "wait", "repeat"});
}

}  // namespace

int main(int argc, char** argv) {
  if (!ReadOptions({argv + 1, argv + argc})) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  CUcontext context = nullptr;
  CUresult result = CU(cuInit)(0);
  if (result == CUDA_SUCCESS) result = CU(cuDevicePrimaryCtxRetain)(&context, 0);
  if (result != CUDA_SUCCESS) {
    std::println("cannot start: {}", NameOf(result));
    return 1;
  }
  CU(cuCtxSetCurrent)(context);
  const Kind kind = Kinds().at(Options().at("kind"));
  const std::vector<Free> blocks = Fill(kind);
  if (Options().at("then") == "repeat") {
    for (const Free& free : blocks) free();
    Fill(kind);
  }
  if (Options().at("then") == "wait") WaitToBeEnded();
  return 0;
}
