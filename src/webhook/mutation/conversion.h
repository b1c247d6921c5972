#pragma once

#include "api/admission.h"
#include "webhook/mutation/card_kinds.h"

// How the GPU resources of a pod's containers become ResourceClaims, one for each container. The pod only
// names them, and gpuslice-scheduler creates them.
namespace gpuslice::webhook {

// Why claims would not mean what the pod's resources do. Empty if they would.
std::string WhyNotConvertible(const Admitted& admitted, const CardKinds& cards);

// The names of its claims have `token` in them, which no other pod's may have.
Json Converted(const Admitted& admitted, const CardKinds& cards, std::string_view token);

// The pod as it was before that, so that a copy of a converted pod gets claims of its own.
Json Unconverted(Json pod);

}  // namespace gpuslice::webhook
