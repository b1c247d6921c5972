#pragma once

#include <set>
#include <span>

#include "api/fields/fields.h"

// What HAMi and Volcano's vGPU, which grew out of it, write alike.
namespace gpuslice::vgpu_format {

// Sets the compute share, with its rules: 100 needs a card alone, and 0 a card with some compute left.
void SetCores(ContainerRequest& container, std::int64_t cores);

// Reads "<uuid>,NVIDIA,<memory>,<cores>:" for each card, with ";" after or between containers. The entries
// that name cards belong to the containers at `own`, in order. Where there are none for init containers,
// those get the first cards of the others. A list that fits neither way gives no cards, so the pod is booked
// cautiously.
void ReadDeviceList(std::string_view list, const Request& request, const std::vector<std::size_t>& own,
                    Placement& placement);

// The amounts of memory in such a list.
std::set<std::int64_t> AmountsIn(std::string_view list);

// One container's entry, with its memory in multiples of `unit`.
std::string DeviceEntry(const ContainerRequest& container, const Placement& located, const Node& node,
                        Bytes unit);

// The variables that HAMi-core reads.
TextMap Variables(const ContainerRequest& container, std::span<const Card> cards, Units units,
                  std::string_view cache_folder);

}  // namespace gpuslice::vgpu_format
