#pragma once

#include "base/json.h"
#include "model/node.h"

namespace gpuslice::dra {

// The spec of the node's ResourceSlice, but for its pool's generation. It has each card that takes pods at
// its full size, whatever is booked: kube-scheduler then counts only the claims, and our scheduler counts
// all.
//
// For a request's Nth card, Kubernetes 1.34 also checks the capacity of the slice's Nth device, and crashes
// if there is none (kubernetes#133705). `with_placeholders` starts the slice with devices that pass that
// check, and that our DeviceClass does not select.
JsonObject SliceSpecOf(const Node& node, bool with_placeholders);

// Whether the API server has kept what lets claims share a card. It drops that while the feature gate is off.
bool AllowsSharing(const Json& slice);

}  // namespace gpuslice::dra
