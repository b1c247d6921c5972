#pragma once

#include <mutex>

#include "api/fields/node_rules.h"

namespace gpuslice::scheduler {

// The labels and taints of the nodes that serve ResourceClaims. Thread-safe.
class ClaimNodes {
 public:
  void Put(const Json& object, const Node& node);
  void Remove(const std::string& name);

  // The names of those that the rules of PodClaims allow.
  [[nodiscard]] std::vector<std::string> AllowedBy(const std::string& node_rules) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, NodeTraits> by_name_;
};

}  // namespace gpuslice::scheduler
