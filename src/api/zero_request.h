#pragma once

#include "api/resource_names.h"

namespace gpuslice {

// How a container says that it wants no card: by a count of 0, or by giving nothing but zeros.
struct ZeroRequest {
  GpuResource zero;
  std::vector<std::string> void_amounts;  // The resources that it asks for beside a count of 0.
};

// None if the container names no GPU resource, or wants a card. A count of 0 does not void a count above 0,
// nor memory in another spelling: charts that always write nvidia.com/gpu are given 0 of it beside a share.
// gpuslice.io/gpus counts for every spelling.
std::optional<ZeroRequest> ZeroRequestOf(const Json& container);

}  // namespace gpuslice
