#pragma once

#include "api/fields/fields.h"
#include "model/quota.h"

// The GPU keys of a ResourceQuota. The API server counts only the key requests.NAME, and only for the pods
// that use that very name. It stores limits.NAME and a bare NAME, and does nothing with them.
namespace gpuslice {

inline constexpr const char* kBorrowLimitAnnotation = "gpuslice.io/borrow-limit";

// What gpuslice enforces of it, or none. Only scopes by PriorityClass are read. The requests. keys of a quota
// with other scopes are left to the API server, which does read them.
std::optional<Quota> ReadQuota(const Json& object);

// A GPU key, or the annotation that lends, which does nothing or not what it says.
struct QuotaKeyFault {
  std::string key;
  std::string problem;  // Continues the sentence "the key KEY ...".
  std::string remedy;
};
// `serves_hami` is whether any node offers our cards as nvidia.com/gpu.
std::vector<QuotaKeyFault> FaultsOfQuota(const Json& object, bool serves_hami);

}  // namespace gpuslice
