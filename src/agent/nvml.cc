#include "agent/nvml.h"

#include <array>

#include "agent/nvml_library.h"

namespace gpuslice::agent {
namespace {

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
    return std::unexpected(std::string(kSilent) + " (" + nvml.Explain(result) +
                           "); check it with nvidia-smi");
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
      if (card.error().starts_with(kSilent)) found.silent.push_back(static_cast<int>(index));
    }
  }
  if (found.cards.empty()) return std::unexpected(Join(found.left_out, "; "));
  return found;
}

}  // namespace

std::string Describe(const Card& card) {
  return std::format("card {}: {}, {} bytes ({}), /dev/nvidia{}, {}", card.index, card.id, card.size.count(),
                     ToString(card.size), card.minor, card.model);
}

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

}  // namespace gpuslice::agent
