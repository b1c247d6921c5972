#include "scheduler/controllers/node_directory.h"

namespace gpuslice::scheduler {

void NodeDirectory::Put(const Json& object, const Node& node) {
  auto entry = std::make_shared<const Entry>(ReadTraits(object), node.serves_claims, ReadGuard(object),
                                             TextAt(object, "metadata", "resourceVersion"),
                                             StartupTaintRemoval(object));
  const std::scoped_lock lock(mutex_);
  by_name_[node.name] = std::move(entry);
}

void NodeDirectory::Remove(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  by_name_.erase(name);
}

void NodeDirectory::KeepOnly(absl::FunctionRef<bool(const std::string&)> exists) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(by_name_, [&](const auto& entry) { return !exists(entry.first); });
}

std::shared_ptr<const NodeDirectory::Entry> NodeDirectory::Find(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : nullptr;
}

SchedulingRules::TraitsOf NodeDirectory::Traits() const {
  const auto seen = std::make_shared<absl::flat_hash_map<std::string, std::shared_ptr<const Entry>>>();
  return [this, seen](const std::string& name) {
    const auto [entry, is_new] = seen->try_emplace(name);
    if (is_new) entry->second = Find(name);
    return entry->second ? &entry->second->traits : nullptr;
  };
}

std::vector<std::string> NodeDirectory::ClaimNodesAllowedBy(std::string_view node_rules) const {
  const Json rules = ParseJson(node_rules).value_or(nullptr);
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, entry] : by_name_) {
    if (entry->serves_claims && MayRunOn(rules, entry->traits)) names.push_back(name);
  }
  return names;
}

}  // namespace gpuslice::scheduler
