#include "agent/devices/nvml_links.h"

#include <bit>
#include <map>

namespace gpuslice::agent {
namespace {

using PciAddress = std::tuple<unsigned, unsigned, unsigned>;

PciAddress AddressIn(const nvmlPciInfo_t& info) { return {info.domain, info.bus, info.device}; }

struct Nvlinks {
  std::optional<PciAddress> address;  // The card's own.
  std::map<PciAddress, int> to_cards;
  int to_switches = 0;
};

// A later card may have more than this header knows of.
unsigned CountOfNvlinks(const Library& nvml, nvmlDevice_t device) {
  nvmlFieldValue_t field{.fieldId = NVML_FI_DEV_NVLINK_LINK_COUNT, .nvmlReturn = NVML_ERROR_NOT_SUPPORTED};
  const bool is_told = NVML_CALL(nvml, nvmlDeviceGetFieldValues, device, 1, &field) == NVML_SUCCESS &&
                       field.nvmlReturn == NVML_SUCCESS;
  return std::clamp<unsigned>(is_told ? field.value.uiVal : 0, NVML_NVLINK_MAX_LINKS, UINT8_MAX);
}

Nvlinks QueryNvlinks(const Library& nvml, nvmlDevice_t device) {
  Nvlinks found;
  if (nvmlPciInfo_t own{}; NVML_CALL(nvml, nvmlDeviceGetPciInfo_v3, device, &own) == NVML_SUCCESS)
    found.address = AddressIn(own);
  for (unsigned link = 0, count = CountOfNvlinks(nvml, device); link < count; ++link) {
    nvmlEnableState_t state = NVML_FEATURE_DISABLED;
    if (NVML_CALL(nvml, nvmlDeviceGetNvLinkState, device, link, &state) != NVML_SUCCESS ||
        state != NVML_FEATURE_ENABLED)
      continue;
    nvmlIntNvLinkDeviceType_t type = NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
    nvmlPciInfo_t remote{};
    if (NVML_CALL(nvml, nvmlDeviceGetNvLinkRemoteDeviceType, device, link, &type) == NVML_SUCCESS &&
        type == NVML_NVLINK_DEVICE_TYPE_SWITCH) {
      ++found.to_switches;
    } else if (NVML_CALL(nvml, nvmlDeviceGetNvLinkRemotePciInfo_v2, device, link, &remote) == NVML_SUCCESS) {
      ++found.to_cards[AddressIn(remote)];
    }
  }
  return found;
}

// Switches can be partitioned, so that two cards on them do not reach each other.
bool DeniesNvlink(const Library& nvml, nvmlDevice_t a, nvmlDevice_t b) {
  nvmlGpuP2PStatus_t status = NVML_P2P_STATUS_OK;
  return NVML_CALL(nvml, nvmlDeviceGetP2PStatus, a, b, NVML_P2P_CAPS_INDEX_NVLINK, &status) == NVML_SUCCESS &&
         status != NVML_P2P_STATUS_OK;
}

PciePath QueryPciePath(const Library& nvml, nvmlDevice_t a, nvmlDevice_t b) {
  nvmlGpuTopologyLevel_t level{};
  if (NVML_CALL(nvml, nvmlDeviceGetTopologyCommonAncestor, a, b, &level) != NVML_SUCCESS)
    return PciePath::kUnknown;
  switch (level) {
    case NVML_TOPOLOGY_INTERNAL:
      return PciePath::kBoard;
    case NVML_TOPOLOGY_SINGLE:
      return PciePath::kSwitch;
    case NVML_TOPOLOGY_MULTIPLE:
      return PciePath::kSwitches;
    case NVML_TOPOLOGY_HOSTBRIDGE:
      return PciePath::kHostBridge;
    case NVML_TOPOLOGY_NODE:
      return PciePath::kNode;
    case NVML_TOPOLOGY_SYSTEM:
      return PciePath::kSystem;
  }
  return PciePath::kUnknown;
}

}  // namespace

int QueryNumaNode(const Library& nvml, nvmlDevice_t device) {
  unsigned long nodes = 0;
  const nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetMemoryAffinity, device, 1U, &nodes,
                                        nvmlAffinityScope_t{NVML_AFFINITY_SCOPE_NODE});
  return result == NVML_SUCCESS && std::has_single_bit(nodes) ? std::countr_zero(nodes) : -1;
}

std::vector<std::vector<Link>> QueryLinks(const Library& nvml, std::span<const nvmlDevice_t> devices) {
  std::vector<Nvlinks> all;
  std::vector<std::vector<Link>> rows;
  for (nvmlDevice_t device : devices) {
    Nvlinks own = device != nullptr ? QueryNvlinks(nvml, device) : Nvlinks();
    std::vector<Link>& row = rows.emplace_back(all.size());
    for (std::size_t other = 0; other < all.size(); ++other) {
      if (device == nullptr || devices[other] == nullptr) continue;
      int count = std::min(own.to_switches, all[other].to_switches);
      if (count > 0 && DeniesNvlink(nvml, device, devices[other])) count = 0;
      if (const std::optional<PciAddress>& address = all[other].address) count += own.to_cards[*address];
      row[other] = {.nvlinks = static_cast<std::uint8_t>(count),
                    .pcie = QueryPciePath(nvml, device, devices[other])};
    }
    all.push_back(std::move(own));
  }
  return rows;
}

}  // namespace gpuslice::agent
