#include "scheduler/controllers/claim_nodes.h"

namespace gpuslice::scheduler {

void ClaimNodes::Put(const Json& object, const Node& node) {
  const std::scoped_lock lock(mutex_);
  by_name_.erase(node.name);
  if (node.serves_claims) by_name_[node.name] = ReadTraits(object);
}

void ClaimNodes::Remove(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  by_name_.erase(name);
}

std::vector<std::string> ClaimNodes::AllowedBy(const std::string& node_rules) const {
  const Json rules = ParseJson(node_rules).value_or(nullptr);
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, traits] : by_name_) {
    if (MayRunOn(rules, traits)) names.push_back(name);
  }
  return names;
}

}  // namespace gpuslice::scheduler
