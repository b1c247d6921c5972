#pragma once

#include "api/manifests/objects.h"

// A workload that exists already, and what applying its manifest does to its pods.
namespace gpuslice::diagnose {

// Whether the pod is the object, or the object's controller has made it.
bool BelongsTo(const Json& pod, const manifests::Object& object, const Json& live);

// Whether its pods stay as they are. `stored` is as a dry run returns it.
bool KeepsItsPods(const manifests::Object& object, const Json& live, const Json& stored);

// How many of a Deployment's pods a rolling update may stop before new ones are ready. None for any other
// workload, and for the strategy Recreate.
std::optional<std::int64_t> MostUnavailable(const manifests::Object& object, std::int64_t replicas);

}  // namespace gpuslice::diagnose
