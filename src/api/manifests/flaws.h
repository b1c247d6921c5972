#pragma once

#include <optional>

#include "base/json.h"

// The commonest things for which the API server refuses a manifest, in words that say how to mend them. They
// are all that simulate knows, and explain asks the API server as well.
namespace gpuslice::manifests {

// A CPU or memory amount that is no quantity.
std::optional<Error> MistakeInHostAmounts(const Json& pod);

// A member that is misspelt or misplaced, or a bad amount of an extended resource. Only a `built_in` kind's
// pod is known to have no members but Kubernetes' own.
std::optional<Error> FlawOfPod(const Json& pod, bool is_built_in);

// A member of a workload's spec that nearly names a count, such as Replicas.
std::optional<Error> MisspeltCountIn(const Json& spec);

}  // namespace gpuslice::manifests
