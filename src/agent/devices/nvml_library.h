#pragma once

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <fmt/format.h>
#include <nvml.h>

#include <memory>

#include "agent/devices/nvml.h"
#include "base/files.h"
#include "base/text.h"

// Calls an NVML function by name, with the argument types that NVIDIA's header gives it.
#define NVML_CALL(library, function, ...) \
  (library).Call<decltype(function)>(#function __VA_OPT__(, ) __VA_ARGS__)

// NVML is loaded at run time, since NVIDIA's runtime brings it into the agent's container.
namespace gpuslice::agent {

inline constexpr const char* kLibraryName = "libnvidia-ml.so.1";

class Library {
 public:
  static Result<Library> Open(const DiscoveryOptions& options) {
    const std::string& path = options.library;
    if (path.empty() && !options.driver_root.empty()) {
      for (const char* folder :
           {"/lib64", "/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/lib"}) {
        if (void* handle = OpenIn(options.driver_root + folder)) return Library(handle);
      }
    }
    if (void* handle = dlopen(path.empty() ? kLibraryName : path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      return Library(handle);
    }
    const std::string cause = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
    // The loader never looks again in a folder that was missing when it first did.
    for (const std::string& folder : Split(path.empty() ? Environment("LD_LIBRARY_PATH") : "", ':')) {
      if (void* handle = OpenIn(folder)) return Library(handle);
    }
    return NotFoundError(
        fmt::format("cannot load NVML ({})", cause),
        "install the NVIDIA driver and, in a pod, the NVIDIA container toolkit with runtimeClassName: "
        "nvidia; or point --driver-root or --nvml-library at it; or try --simulate T4:16Gi with no GPU");
  }

  template <class Function, class... Arguments>
  [[nodiscard]] nvmlReturn_t Call(const char* name, Arguments... arguments) const {
    auto* function = Find<Function>(name);
    return function != nullptr ? function(arguments...) : NVML_ERROR_FUNCTION_NOT_FOUND;
  }

  [[nodiscard]] std::string Explain(nvmlReturn_t result) const {
    auto* describe = Find<decltype(nvmlErrorString)>("nvmlErrorString");
    return describe != nullptr ? describe(result) : fmt::format("NVML error {}", static_cast<int>(result));
  }

 private:
  explicit Library(void* handle) : handle_(handle, [](void* open) { dlclose(open); }) {}

  static void* OpenIn(const std::string& folder) {
    return dlopen((folder + "/" + kLibraryName).c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  template <class Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(handle_.get(), name));
  }

  std::shared_ptr<void> handle_;
};

}  // namespace gpuslice::agent
