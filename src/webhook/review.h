#pragma once

#include "http/server.h"
#include "webhook/mutation/mutation.h"

namespace gpuslice::webhook {

// `old_pod` is null for a new pod. Otherwise the pod has gained ephemeral containers.
using Decide = std::function<Outcome(const Json& pod, const Json& old_pod)>;

// Answers an AdmissionReview. A workload's pod template is decided as a new pod, but only to warn its author,
// who does not see what its controller is told. Anything else is allowed as it is.
http::Response Review(const Result<Json>& review, const Decide& decide);

// A workload's template, or else the object itself.
const Json* PodIn(const Json& object);

}  // namespace gpuslice::webhook
