#include "agent/limits/canary_checks.h"

#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "agent/devices/nvml_mig.h"
#include "agent/devices/nvml_queries.h"
#include "agent/limits/share_files.h"
#include "limiter/format/usage_file.h"

namespace gpuslice::agent {
namespace {

using Limit = CanaryReport::Limit;

std::string PathInContainer(const char* file) { return fmt::format("{}/{}", kUsualLimiterFolder, file); }

std::vector<std::int64_t> MinorsInDev() {
  constexpr int kControlMinor = 255;
  std::vector<std::int64_t> minors;
  for (int minor = 0; minor < kControlMinor; ++minor) {
    if (access(fmt::format("/dev/nvidia{}", minor).c_str(), F_OK) == 0) minors.push_back(minor);
  }
  return minors;
}

// Unlike DiscoverCards, it lists the cards that could not be shared too.
Result<std::vector<std::string>> VisibleUuids(const DiscoveryOptions& options) {
  const Result<Library> nvml = Library::Open(options);
  if (!nvml) return FailedError(nvml.error().cause);
  unsigned count = 0;
  nvmlReturn_t result = NVML_CALL(*nvml, nvmlInit_v2);
  if (result != NVML_SUCCESS) return FailedError("NVML cannot start (" + nvml->Explain(result) + ")");
  result = NVML_CALL(*nvml, nvmlDeviceGetCount_v2, &count);
  std::vector<std::string> uuids;
  for (unsigned index = 0; result == NVML_SUCCESS && index < count; ++index) {
    nvmlDevice_t device = nullptr;
    if (NVML_CALL(*nvml, nvmlDeviceGetHandleByIndex_v2, index, &device) != NVML_SUCCESS) continue;
    const std::vector<CardReport::MigDevice> parts = QueryMigDevices(*nvml, device);
    for (const CardReport::MigDevice& part : parts) uuids.push_back(part.uuid);
    if (parts.empty()) uuids.push_back(UuidOf(*nvml, device));
  }
  static_cast<void>(NVML_CALL(*nvml, nvmlShutdown));
  return uuids;
}

template <class Function, class... Arguments>
CUresult CallCuda(void* cuda, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(dlsym(cuda, name));
  return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
}

#define CUDA_CALL(cuda, function, ...) CallCuda<decltype(function)>(cuda, #function, __VA_ARGS__)

// A context is charged too, so under a small share it is the allocation that is refused.
CUresult AllocatePast(void* cuda, std::uint64_t share_bytes) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUdeviceptr address = 0;
  CUresult result = CUDA_CALL(cuda, cuInit, 0U);
  if (result == CUDA_SUCCESS) result = CUDA_CALL(cuda, cuDeviceGet, &device, 0);
  if (result == CUDA_SUCCESS) result = CUDA_CALL(cuda, cuDevicePrimaryCtxRetain, &context, device);
  if (result == CUDA_SUCCESS) result = CUDA_CALL(cuda, cuCtxSetCurrent, context);
  if (result == CUDA_SUCCESS) result = CUDA_CALL(cuda, cuMemAlloc_v2, &address, share_bytes + share::kMiB);
  return result;
}

// A full card gives the same error as the limiter, but only the limiter writes to the ledger.
bool LimiterHasRefused() {
  std::array<share::Usage, share::kMostCards> usage{};
  return share::ReadUsage(PathInContainer(share::kLedgerFile).c_str(), usage) && usage[0].refusals > 0;
}

std::pair<Limit, std::string> TryLimit(const DiscoveryOptions& options) {
  const std::string path = PathInContainer(share::kLimitsFile);
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) return {Limit::kNotGiven, ""};
  share::Limits limits;
  // With a broken file the limiter fails cuInit, which is reported below.
  if (share::ParseLimits(ReadFile(path, 1).value_or(""), limits).what == nullptr && !limits.enforces)
    return {Limit::kObserved, ""};
  if (dlopen(PathInContainer(share::kLibraryFile).c_str(), RTLD_LAZY | RTLD_NOLOAD) == nullptr)
    return {Limit::kNotLoaded, ""};
  // CUDA's library is beside NVML's.
  const std::string library = std::filesystem::path(options.library).replace_filename("libcuda.so.1");
  void* cuda = dlopen(library.c_str(), RTLD_NOW);
  if (cuda == nullptr) return {Limit::kUntried, dlerror()};  // NOLINT(concurrency-mt-unsafe): one thread.
  const CUresult result = AllocatePast(cuda, share::ShareOf(limits, 0));
  if (result == CUDA_SUCCESS) return {Limit::kAllowed, ""};
  if (result == CUDA_ERROR_NOT_FOUND) return {Limit::kUntried, library + " lacks a function"};
  if (result == CUDA_ERROR_OUT_OF_MEMORY && LimiterHasRefused()) return {Limit::kRefused, ""};
  return {Limit::kCudaFailed, fmt::format("CUDA error {}", static_cast<int>(result))};
}

}  // namespace

CanaryReport CheckOwnContainer(const DiscoveryOptions& options) {
  const auto uuids = VisibleUuids(options);
  CanaryReport report{.nvml_error = ErrorText(uuids), .uuids = uuids.value_or({}), .minors = MinorsInDev()};
  std::tie(report.limit, report.limit_error) = TryLimit(options);
  return report;
}

}  // namespace gpuslice::agent
