#include "limiter/driver.h"

#include <dlfcn.h>

namespace gpuslice::limiter {
namespace {

bool OpenForGood(const char* library, int flags) {
  auto* open = reinterpret_cast<decltype(dlopen)*>(share::FindNextExport("dlopen"));
  if (open == nullptr) return false;
  if (open(library, RTLD_LAZY | RTLD_NODELETE | flags) != nullptr) return true;
  // The program must not meet our failure as its own.
  if (auto* clear = reinterpret_cast<decltype(dlerror)*>(share::FindNextExport("dlerror"))) clear();
  return false;
}

}  // namespace

void KeepCudaLoaded() {
  static constinit std::atomic<bool> kept = false;
  if (!kept.load(std::memory_order_relaxed)) kept = OpenForGood("libcuda.so.1", RTLD_NOLOAD);
}

bool LoadNvml() {
  static constinit std::atomic<bool> loaded = false;
  if (!loaded) loaded = OpenForGood("libnvidia-ml.so.1", 0);
  return loaded;
}

}  // namespace gpuslice::limiter
