#pragma once

#include "api/fields/fields.h"

// What the scheduler needs to know of a pod besides its request.
namespace gpuslice {

// Fills in the owner, readiness, labels, scheduling rules and volume claims. `pod` has its node already.
void ReadSchedulingFacts(const Json& object, bool may_get_cards, Pod& pod);

// The entry of ownerReferences for the pod's controller, or null.
const Json& ControllerOf(const Json& pod);

// Pod::labels as a map.
TextMap LabelsOf(const Pod& pod);

}  // namespace gpuslice
