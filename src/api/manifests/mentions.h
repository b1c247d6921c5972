#pragma once

#include <set>

#include "base/json.h"

namespace gpuslice::manifests {

// Whether it names a GPU resource of any vendor or system, or is meant as one of ours.
bool LooksLikeGpuResource(std::string_view name);

// The path of the first place where `value` seems to ask for a GPU, such as spec.executor.gpu. Else "". It
// does not look into `skipped`, or into the labels, tolerations and the like that only name a resource.
std::string FindGpuMention(const Json& value, const std::set<const Json*>& skipped = {});

}  // namespace gpuslice::manifests
