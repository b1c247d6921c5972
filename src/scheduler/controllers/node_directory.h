#pragma once

#include <mutex>

#include "api/autoscaling.h"
#include "api/scheduling_rules.h"

namespace gpuslice::scheduler {

// What the ledger does not keep of each Node object. Thread-safe.
class NodeDirectory {
 public:
  struct Entry {
    NodeTraits traits;
    bool serves_claims = false;
    Guard guard;
    std::string version;
    Json startup_taint_removal;
  };

  void Put(const Json& object, const Node& node);
  void Remove(const std::string& name);
  void KeepOnly(absl::FunctionRef<bool(const std::string&)> exists);

  [[nodiscard]] std::shared_ptr<const Entry> Find(const std::string& name) const;  // Or null.

  // For one thread. It keeps each node as it was when first asked for. It must not outlive the directory.
  [[nodiscard]] SchedulingRules::TraitsOf Traits() const;

  // The names of the nodes that serve ResourceClaims, and that Pod::node_rules allow.
  [[nodiscard]] std::vector<std::string> ClaimNodesAllowedBy(std::string_view node_rules) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Entry>> by_name_;
};

}  // namespace gpuslice::scheduler
