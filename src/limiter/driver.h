#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "limiter/freestanding/exports.h"
#include "limiter/freestanding/nvidia.h"

// The driver's own function of this name. It answers "not supported" if the driver lacks it or is not loaded.
#define DRIVER(function) gpuslice::limiter::DriverFunction<decltype(function), #function>::Call

namespace gpuslice::limiter {

// Its type's conversion from a literal makes a function's name a template argument.
template <std::size_t Length>
struct Name {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): the type of a literal.
  constexpr Name(const char (&literal)[Length]) { std::copy_n(literal, Length, text.begin()); }
  std::array<char, Length> text{};
};

constexpr const char* LibraryOf(const char* function) {
  return function[0] == 'n' ? "libnvidia-ml.so" : "libcuda.so";
}

template <class Function, Name kName>
struct DriverFunction;

template <class Status, class... Arguments, Name kName>
struct DriverFunction<Status(Arguments...), kName> {
  static Status Call(Arguments... arguments) {
    // It stays valid, because the functions below keep both libraries loaded.
    static constinit std::atomic<void*> known = nullptr;
    void* address = known.load(std::memory_order_relaxed);
    if (address == nullptr)
      known = address = share::FindExport(LibraryOf(kName.text.data()), kName.text.data());
    if (address != nullptr) return reinterpret_cast<Status (*)(Arguments...)>(address)(arguments...);
    if constexpr (std::is_same_v<Status, CUresult>) {
      return CUDA_ERROR_NOT_SUPPORTED;
    } else {
      return NVML_ERROR_FUNCTION_NOT_FOUND;
    }
  }
};

// These take the loader's lock, under which a library's constructor may be calling CUDA. So never call them
// with the Lock held.
void KeepCudaLoaded();
bool LoadNvml();

}  // namespace gpuslice::limiter
