// The stand-in NVML's NVLinks, PCIe paths and NUMA nodes.
#include <cstdio>

#include "simgpu/driver/nvml_state.h"
#include "simgpu/link_layouts.h"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
using namespace gpuslice::simgpu;

namespace {

constexpr std::size_t kSwitch = 200;  // The first switch's place on the PCI bus, past every card's.

nvmlPciInfo_t PciInfoOf(std::size_t place) {
  nvmlPciInfo_t info{.bus = static_cast<unsigned>(place) + 1};
  static_cast<void>(std::snprintf(info.busId, sizeof info.busId, "00000000:%02X:00.0", info.bus));
  return info;
}

template <class Query>
nvmlReturn_t AskLayout(nvmlDevice_t device, bool arguments_given, Query query) {
  return AskCard(device, arguments_given, [&](const Condition& condition) -> nvmlReturn_t {
    const std::size_t cards =
        ParseCards(VariableOr(kCardsVariable, "")).value_or(std::vector<SimulatedCard>()).size();
    const LinkLayout layout = ParseLinkLayout(VariableOr(kLinksVariable, ""), cards).value_or(LinkLayout());
    return layout.kind == LinkLayout::Kind::kNone ? NVML_ERROR_NOT_SUPPORTED : query(layout, condition);
  });
}

// `answer` is given the place at the link's far end. MIG mode turns a card's links off.
template <class Answer>
nvmlReturn_t AskLink(nvmlDevice_t device, unsigned link, bool arguments_given, Answer answer) {
  return AskLayout(device, arguments_given && link < NVML_NVLINK_MAX_LINKS,
                   [&](const LinkLayout& layout, const Condition& condition) {
                     std::vector<std::size_t> ends;
                     for (std::size_t other = 0; other < layout.cards; ++other)
                       ends.insert(ends.end(), layout.DirectNvlinks(device->physical, other), other);
                     const std::size_t to_switches = ModelNamed(device->card.model).major >= 9 ? 18 : 12;
                     for (std::size_t i = 0; layout.kind == LinkLayout::Kind::kNvswitch && i < to_switches;
                          ++i)
                       ends.push_back(kSwitch + (i % 6));
                     if (link >= ends.size() || condition.quirk == Quirk::kMig)
                       return NVML_ERROR_NOT_SUPPORTED;
                     answer(ends[link]);
                     return NVML_SUCCESS;
                   });
}

}  // namespace

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  return AskCard(device, pci != nullptr, [&](const Condition&) {
    *pci = PciInfoOf(device->physical);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* isActive) {
  return AskLink(device, link, isActive != nullptr, [&](std::size_t) { *isActive = NVML_FEATURE_ENABLED; });
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                 nvmlIntNvLinkDeviceType_t* pNvLinkDeviceType) {
  return AskLink(device, link, pNvLinkDeviceType != nullptr, [&](std::size_t end) {
    *pNvLinkDeviceType = end >= kSwitch ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
  });
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t* pci) {
  return AskLink(device, link, pci != nullptr, [&](std::size_t end) { *pci = PciInfoOf(end); });
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device1, nvmlDevice_t device2,
                                                 nvmlGpuTopologyLevel_t* pathInfo) {
  return AskLayout(
      device1, device2 != nullptr && pathInfo != nullptr, [&](const LinkLayout& layout, const Condition&) {
        *pathInfo = layout.kind == LinkLayout::Kind::kDgx1 ? NVML_TOPOLOGY_HOSTBRIDGE : NVML_TOPOLOGY_NODE;
        if (layout.SharePcieSwitch(device1->physical, device2->physical)) *pathInfo = NVML_TOPOLOGY_SINGLE;
        if (layout.NumaNodeOf(device1->physical) != layout.NumaNodeOf(device2->physical))
          *pathInfo = NVML_TOPOLOGY_SYSTEM;
        return NVML_SUCCESS;
      });
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned nodeSetSize, unsigned long* nodeSet,
                                         nvmlAffinityScope_t /*scope*/) {
  return AskLayout(device, nodeSet != nullptr && nodeSetSize > 0,
                   [&](const LinkLayout& layout, const Condition&) {
                     std::fill_n(nodeSet, nodeSetSize, 0);
                     *nodeSet = 1UL << layout.NumaNodeOf(device->physical);
                     return NVML_SUCCESS;
                   });
}
// NOLINTEND(readability-identifier-naming)
