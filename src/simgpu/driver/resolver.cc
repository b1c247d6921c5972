// cuGetProcAddress. As in the driver, every answer is one of the library's own exports.

#include <array>

#include "limiter/freestanding/exports.h"
#include "simgpu/driver/state.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.
namespace {

struct Revision {
  std::string_view name;
  int since;
  const char* suffix;
};

// Newest first. Any other call that has a _v2 has had it since 3.2.
constexpr auto kRevisions = std::to_array<Revision>({
    {.name = "cuCtxCreate", .since = 12050, .suffix = "_v4"},
    {.name = "cuCtxCreate", .since = 11040, .suffix = "_v3"},
    {.name = "cuCtxCreate", .since = 3020, .suffix = "_v2"},
    {.name = "cuCtxDestroy", .since = 4000, .suffix = "_v2"},
    {.name = "cuCtxSynchronize", .since = 13000, .suffix = "_v2"},
    {.name = "cuDeviceGetUuid", .since = 11040, .suffix = "_v2"},
    {.name = "cuDevicePrimaryCtxRelease", .since = 11000, .suffix = "_v2"},
    {.name = "cuDevicePrimaryCtxReset", .since = 11000, .suffix = "_v2"},
    {.name = "cuEventElapsedTime", .since = 12080, .suffix = "_v2"},
    {.name = "cuGetProcAddress", .since = 12000, .suffix = "_v2"},
    {.name = "cuGraphAddKernelNode", .since = 12000, .suffix = "_v2"},
    {.name = "cuGraphInstantiate", .since = 11000, .suffix = "_v2"},
    {.name = "cuStreamBeginCapture", .since = 10010, .suffix = "_v2"},
});

std::string SuffixOf(std::string_view name, int version) {
  for (const Revision& revision : kRevisions) {
    if (revision.name == name && version >= revision.since) return revision.suffix;
  }
  return version >= 3020 && !std::ranges::contains(kRevisions, name, &Revision::name) ? "_v2" : "";
}

}  // namespace

CUresult cuGetProcAddress_v2(const char* symbol, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  if (symbol == nullptr || function == nullptr || version > CUDA_VERSION) return CUDA_ERROR_INVALID_VALUE;
  const std::string name = symbol;
  const std::string versioned = name + SuffixOf(name, version);
  const std::string twin = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0 ? "_ptsz" : "";
  *function = nullptr;
  for (const std::string& candidate : {versioned + twin, versioned, name + twin, name}) {
    // Not dlsym, which a preloaded library may answer with its own functions.
    if (*function == nullptr && name.starts_with("cu") && !name.contains('_'))
      *function = gpuslice::share::FindOwnExport(candidate.c_str());
  }
  if (status != nullptr)
    *status = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t flags) {
  return cuGetProcAddress_v2(symbol, function, version, flags, nullptr);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
