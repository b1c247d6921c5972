#pragma once

#include "model/quota.h"

namespace gpuslice {

// Why a running pod's containers cannot have these shares, on the cards that they have. The scheduler and the
// agent both go by this rule. `others` is what is booked beside the pod, and `allowance` is without it too.
// Only what grows must fit, so a pod on an overbooked card, or over its quota, can still shrink.
Flaw WhyNoRoomToResize(const Pod& pod, const Shares& shares, const Node& node, const Loads& others,
                       std::optional<Allowance> allowance = std::nullopt);

}  // namespace gpuslice
