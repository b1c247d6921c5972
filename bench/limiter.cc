// What libgpuslice-limit.so adds to a call. tools/bench.sh preloads it, so a function that is linked is the
// hook, and one that is read from the driver's symbol table is not. The two are timed in turns.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <print>

#include "limiter/freestanding/exports.h"
#include "limiter/freestanding/nvidia.h"

#define RAW(function) DriversOwn(function, #function)

namespace {

constexpr int kTurns = 21;
constexpr int kCallsPerTurn = 20'000;
constexpr double kMostAdded = 300;
constexpr double kMostAddedToLaunch = 50;

template <class Function>
Function* DriversOwn(Function* /*linked*/, const char* name) {
  return reinterpret_cast<Function*>(gpuslice::share::FindExport("libcuda.so", name));
}

void Check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::println(stderr, "a call failed with {}", static_cast<int>(result));
  std::_Exit(1);
}

template <class Call>
double Nanoseconds(Call call) {
  const auto started = std::chrono::steady_clock::now();
  for (int i = 0; i < kCallsPerTurn; ++i) call();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - started).count() /
         kCallsPerTurn;
}

// Returns the mean time added.
template <class Raw, class Hooked>
double Compare(const char* what, std::size_t live, Raw raw, Hooked hooked) {
  double without = 0;
  double with = 0;
  for (int turn = 0; turn < kTurns; ++turn) {
    without += Nanoseconds(raw) / kTurns;
    with += Nanoseconds(hooked) / kTurns;
  }
  std::println("{:34} {:11} {:9.0f} {:9.0f} {:9.0f} {:7.2f}", what, live, without, with, with - without,
               with / without);
  return with - without;
}

auto Pair(decltype(cuMemAlloc_v2)* allocate, decltype(cuMemFree_v2)* free, std::size_t size) {
  return [=] {
    CUdeviceptr address = 0;
    Check(allocate(&address, size));
    Check(free(address));
  };
}

auto PoolPair(decltype(cuMemAllocAsync)* allocate, decltype(cuMemFreeAsync)* free) {
  return [=] {
    CUdeviceptr address = 0;
    Check(allocate(&address, 4096, nullptr));
    Check(free(address, nullptr));
  };
}

auto Launch(decltype(cuLaunchKernel)* launch) {
  return [=] { Check(launch(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr)); };
}

}  // namespace

int main() {
  if (RAW(cuMemAlloc_v2) == dlsym(RTLD_DEFAULT, "cuMemAlloc_v2")) {
    std::fputs("the limiter is not loaded; run ./dev bench\n", stderr);
    return 1;
  }
  CUcontext context = nullptr;
  Check(cuInit(0));
  Check(cuCtxCreate_v2(&context, 0, 0));
  std::println("{:34} {:>11} {:>9} {:>9} {:>9} {:>7}", "Nanoseconds on the stand-in driver", "live blocks",
               "without", "with", "added", "ratio");
  std::size_t live = 0;
  double most = 0;
  for (const std::size_t count : {10U, 10'000U}) {
    for (CUdeviceptr address = 0; live < count; ++live) {
      Check(cuMemAlloc_v2(&address, live % 2 == 0 ? 4096 : 2 << 20));
    }
    most = std::max(
        {most,
         Compare("allocate and free 4 KiB", count, Pair(RAW(cuMemAlloc_v2), RAW(cuMemFree_v2), 4096),
                 Pair(cuMemAlloc_v2, cuMemFree_v2, 4096)),
         Compare("allocate and free 64 MiB", count, Pair(RAW(cuMemAlloc_v2), RAW(cuMemFree_v2), 64 << 20),
                 Pair(cuMemAlloc_v2, cuMemFree_v2, 64 << 20)),
         Compare("the same for 4 KiB from a pool", count, PoolPair(RAW(cuMemAllocAsync), RAW(cuMemFreeAsync)),
                 PoolPair(cuMemAllocAsync, cuMemFreeAsync))});
  }
  const double launch = Compare("launch a kernel", live, Launch(RAW(cuLaunchKernel)), Launch(cuLaunchKernel));
  std::println("\nThe most added to a pair is {:.0f} ns, against a target of {:.0f}.", most, kMostAdded);
  std::println("A launch with no contention has {:.0f} ns added, against a target of {:.0f}.", launch,
               kMostAddedToLaunch);
  return 0;
}
