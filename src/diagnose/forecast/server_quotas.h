#pragma once

#include <vector>

#include "base/json.h"

namespace gpuslice::diagnose {

// What the API server's own count of a namespace's ResourceQuotas leaves for pods. A dry run shows that for
// one pod, and this for a workload's further ones. Quotas with scopes are not counted.
class ServerQuotas {
 public:
  explicit ServerQuotas(const std::vector<Json>& quotas);

  // How many copies of the pod it would let in, up to `wanted`.
  [[nodiscard]] std::int64_t CopiesAllowed(const Json& pod, std::int64_t wanted) const;
  // None if it would let one in.
  [[nodiscard]] std::optional<Error> WhyNot(const Json& pod) const;

  void Add(const Json& pod, std::int64_t copies);  // No more than are allowed.
  void Remove(const Json& pod);

 private:
  struct Limit {
    std::string quota;
    std::string key;
    std::string hard_text;
    std::int64_t hard = 0;  // These two are in thousandths.
    std::int64_t used = 0;
  };

  std::vector<Limit> limits_;
};

}  // namespace gpuslice::diagnose
