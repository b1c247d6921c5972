#pragma once

#include "api/fields/fields.h"

namespace gpuslice {

// Adds a warning to `request`, which was read from `pod`, for each resource, annotation and label that is
// about GPUs and has no effect. No option has any unless the pod gets our cards.
void WarnOfIgnoredParts(const Json& pod, bool gets_our_cards, Request& request);

// The warning for a pod that has the label by which HAMi's webhook leaves a pod alone, or "".
std::string WarningOfHamisOptOut(const Json& pod);

}  // namespace gpuslice
