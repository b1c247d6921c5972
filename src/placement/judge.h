#pragma once

#include "model/ledger.h"
#include "placement/place.h"

namespace gpuslice {

// Whether the node would admit the pod and has cards for it. Beyond Place, the node must serve the pod's
// spelling and its kubelet must offer the devices: a node's cards stay published after its agent has died.
//
// `node` came from `ledger`, and `booked` is at least what that has on it. A pod that is all the business of
// NVIDIA's own plugin on this node fits with no cards.
std::expected<Fit, Refusal> Judge(const Pod& pod, const Node& node, const Ledger& ledger, const Loads& booked,
                                  const Policy& policy, SearchBudget& budget);

}  // namespace gpuslice
