#pragma once

#include "http/server.h"
#include "webhook/mutation.h"

namespace gpuslice::webhook {

// Answers an AdmissionReview. `decide` gets the pod of a creation; anything else is allowed as it is.
http::Response Review(const Result<std::string>& body, const std::function<Outcome(const Json& pod)>& decide);

}  // namespace gpuslice::webhook
