#include "agent/nvml.h"

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <nvml.h>

#include <array>
#include <format>
#include <memory>

#include "base/files.h"
#include "base/text.h"

// Calls an NVML function by name, with the argument types that NVIDIA's header gives it.
#define NVML_CALL(library, function, ...) \
  (library).Call<decltype(function)>(#function __VA_OPT__(, ) __VA_ARGS__)

namespace gpuslice::agent {
namespace {

constexpr const char* kLibraryName = "libnvidia-ml.so.1";

class Library {
 public:
  static Result<Library> Open(const DiscoveryOptions& options) {
    const std::string& path = options.library;
    if (path.empty() && !options.driver_root.empty()) {
      for (const char* folder : {"/lib64", "/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/lib"}) {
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
    return std::unexpected(std::format(
        "cannot load NVML ({}); install the NVIDIA driver and, in a pod, the NVIDIA container toolkit with "
        "runtimeClassName: nvidia; or point --driver-root or --nvml-library at it; or try --simulate T4:16Gi "
        "with no GPU",
        cause));
  }

  template <class Function, class... Arguments>
  [[nodiscard]] nvmlReturn_t Call(const char* name, Arguments... arguments) const {
    auto* function = Find<Function>(name);
    return function != nullptr ? function(arguments...) : NVML_ERROR_FUNCTION_NOT_FOUND;
  }

  [[nodiscard]] std::string Explain(nvmlReturn_t result) const {
    auto* describe = Find<decltype(nvmlErrorString)>("nvmlErrorString");
    return describe != nullptr ? describe(result) : std::format("NVML error {}", static_cast<int>(result));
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

nvmlReturn_t ReadMemory(const Library& nvml, nvmlDevice_t device, nvmlMemory_v2_t& memory) {
  memory = {.version = nvmlMemory_v2};
  nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetMemoryInfo_v2, device, &memory);
  if (result == NVML_ERROR_FUNCTION_NOT_FOUND) {  // Drivers before 510 do not tell their reserve.
    nvmlMemory_t plain{};
    result = NVML_CALL(nvml, nvmlDeviceGetMemoryInfo, device, &plain);
    memory.total = plain.total;
    memory.used = plain.used;
  }
  return result;
}

UsedMemory ReadUsedMemory(const Library& nvml, const std::vector<Card>& cards) {
  UsedMemory used;
  if (NVML_CALL(nvml, nvmlInit_v2) != NVML_SUCCESS) return used;
  for (const Card& card : cards) {
    nvmlDevice_t device = nullptr;
    nvmlMemory_v2_t memory{};
    if (NVML_CALL(nvml, nvmlDeviceGetHandleByUUID, card.id.c_str(), &device) != NVML_SUCCESS) continue;
    const nvmlReturn_t result = ReadMemory(nvml, device, memory);
    if (result == NVML_SUCCESS) used[card.id] = Bytes(static_cast<std::int64_t>(memory.used));
    if (result == NVML_ERROR_NOT_SUPPORTED) used[card.id] = std::nullopt;
  }
  static_cast<void>(NVML_CALL(nvml, nvmlShutdown));
  return used;
}

Result<Bytes> UsableMemory(const Library& nvml, nvmlDevice_t device, const DiscoveryOptions& options) {
  nvmlMemory_v2_t memory{};
  const nvmlReturn_t result = ReadMemory(nvml, device, memory);
  if (options.counts_total) memory.reserved = 0;
  if (result == NVML_SUCCESS) return Bytes(static_cast<std::int64_t>(memory.total - memory.reserved));
  if (result != NVML_ERROR_NOT_SUPPORTED) {
    return std::unexpected("reading its memory failed (" + nvml.Explain(result) +
                           "); check it with nvidia-smi");
  }
  if (options.unified_size > Bytes()) return options.unified_size;
  return std::unexpected(
      "it does not report its memory; if it shares the host's, give it a size with --unified-memory-size");
}

Result<Card> ReadCard(const Library& nvml, unsigned index, const DiscoveryOptions& options) {
  nvmlDevice_t device = nullptr;
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> uuid{};
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE> model{};
  nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetHandleByIndex_v2, index, &device);
  if (result == NVML_SUCCESS) {
    result = NVML_CALL(nvml, nvmlDeviceGetUUID, device, uuid.data(), unsigned{uuid.size()});
  }
  if (result == NVML_SUCCESS) {
    result = NVML_CALL(nvml, nvmlDeviceGetName, device, model.data(), unsigned{model.size()});
  }
  if (result != NVML_SUCCESS) {
    return std::unexpected("it does not answer (" + nvml.Explain(result) + "); check it with nvidia-smi");
  }

  unsigned mig = NVML_DEVICE_MIG_DISABLE;
  unsigned pending_mig = 0;
  if (NVML_CALL(nvml, nvmlDeviceGetMigMode, device, &mig, &pending_mig) == NVML_SUCCESS &&
      mig == NVML_DEVICE_MIG_ENABLE) {
    return std::unexpected(
        "it is in MIG mode, where programs cannot use the whole card; turn MIG off to share it");
  }
  unsigned minor = 0;
  if (NVML_CALL(nvml, nvmlDeviceGetMinorNumber, device, &minor) != NVML_SUCCESS) minor = index;

  const auto usable = UsableMemory(nvml, device, options);
  if (!usable) return std::unexpected(usable.error());
  if (*usable <= options.reserve) {
    return std::unexpected("--reserve-memory leaves nothing of its " + ToString(*usable) +
                           "; hold back less");
  }
  return Card{.id = uuid.data(),
              .index = static_cast<int>(index),
              .minor = static_cast<int>(minor),
              .model = model.data(),
              .size = *usable - options.reserve};
}

Result<Discovery> ReadCards(const Library& nvml, const DiscoveryOptions& options) {
  unsigned count = 0;
  if (const nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetCount_v2, &count); result != NVML_SUCCESS) {
    return std::unexpected("NVML cannot count the cards (" + nvml.Explain(result) +
                           "); check them with nvidia-smi");
  }
  if (count == 0) {
    return std::unexpected("NVML shows no card; in a pod, set NVIDIA_VISIBLE_DEVICES=all on the agent");
  }
  Discovery found;
  for (unsigned index = 0; index < count; ++index) {
    if (auto card = ReadCard(nvml, index, options)) {
      found.cards.push_back(std::move(*card));
    } else {
      found.left_out.push_back(std::format("card {} is left out: {}", index, card.error()));
    }
  }
  if (found.cards.empty()) return std::unexpected(Join(found.left_out, "; "));
  return found;
}

}  // namespace

Result<Discovery> DiscoverCards(const DiscoveryOptions& options) {
  const Result<Library> nvml = Library::Open(options);
  if (!nvml) return std::unexpected(nvml.error());
  if (const nvmlReturn_t result = NVML_CALL(*nvml, nvmlInit_v2); result != NVML_SUCCESS) {
    return std::unexpected("NVML cannot start (" + nvml->Explain(result) +
                           "); load the NVIDIA driver, and check that nvidia-smi works on the node");
  }
  Result<Discovery> found = ReadCards(*nvml, options);
  static_cast<void>(NVML_CALL(*nvml, nvmlShutdown));  // The cards are read; a failure here changes nothing.
  return found;
}

std::function<UsedMemory()> MemoryMeter(DiscoveryOptions options, std::vector<Card> cards) {
  return [options = std::move(options), cards = std::move(cards),
          nvml = Result<Library>(std::unexpect)]() mutable {
    if (!nvml) nvml = Library::Open(options);
    return nvml ? ReadUsedMemory(*nvml, cards) : UsedMemory();
  };
}

}  // namespace gpuslice::agent
