#include "dialect/quota.h"

namespace gpuslice {

std::optional<Quota> ReadQuota(const Json& object) {
  return QuantityAt(At(object, "spec", "hard"), kQuotaKey).transform([&](std::int64_t limit) {
    return Quota{.space = TextAt(object, "metadata", "namespace"),
                 .name = TextAt(object, "metadata", "name"),
                 .limit = Bytes(limit)};
  });
}

}  // namespace gpuslice
