#pragma once

#include "base/json.h"
#include "model/host.h"

namespace gpuslice {

// The CPU and memory in a resource list.
Host HostIn(const Json& resources);

// What kube-scheduler sets aside for a pod with this spec. It takes a manifest too, in which a limit stands
// for a request that is left out.
Host HostRequestOf(const Json& spec);

}  // namespace gpuslice
