#pragma once

#include "dialect/fields.h"
#include "model/quota.h"

namespace gpuslice {

// The API server stores this key of a ResourceQuota, and neither counts nor enforces it.
inline constexpr const char* kQuotaKey = "limits.gpuslice.io/memory";

// None for a ResourceQuota without that key. Scopes are not read, so one that has them covers every pod.
std::optional<Quota> ReadQuota(const Json& object);

}  // namespace gpuslice
