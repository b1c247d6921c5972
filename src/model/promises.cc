#include "model/promises.h"

namespace gpuslice {

void Promises::Put(Promise promise) {
  const std::pair key(promise.allocation.state, promise.allocation.owner.uid());
  Drop(key.second, key.first);
  const Promise& kept = by_owner_.emplace(key, std::move(promise)).first->second;
  by_node_[kept.allocation.node()].push_back(&kept);
  if (key.first == Allocation::State::kHeld) {
    holds_by_expiry_.emplace(kept.terms.expires, key.second);
  } else {
    by_namespace_[kept.allocation.owner.ns()].push_back(&kept);
  }
}

std::optional<Promise> Promises::Drop(const std::string& uid, Allocation::State state) {
  auto dropped = by_owner_.extract({state, uid});
  if (!dropped) return std::nullopt;
  Promise& promise = dropped.mapped();
  const auto remove = [&](Index& index, const std::string& key) {
    std::erase(index[key], &promise);
    if (index[key].empty()) index.erase(key);
  };
  remove(by_node_, promise.allocation.node());
  if (state == Allocation::State::kHeld) {
    holds_by_expiry_.erase({promise.terms.expires, uid});
  } else {
    remove(by_namespace_, promise.allocation.owner.ns());
  }
  return std::move(promise);
}

void Promises::ResolveOn(const Node& node) {
  for (const Promise* promise : On(node.name)) {
    Allocation& allocation = Find(promise->allocation.owner.uid(), promise->allocation.state)->allocation;
    allocation = Allocate(allocation.owner, allocation.state, node);
  }
}

Promise* Promises::Find(const std::string& uid, Allocation::State state) {
  const auto found = by_owner_.find({state, uid});
  return found != by_owner_.end() ? &found->second : nullptr;
}

std::vector<std::string> Promises::ReservedUids() const {
  std::vector<std::string> uids;
  for (const auto& [state, uid] : std::views::keys(by_owner_)) {
    if (state == Allocation::State::kReserved) uids.push_back(uid);
  }
  return uids;
}

const Promise* Promises::FirstHold() const {
  if (holds_by_expiry_.empty()) return nullptr;
  return &by_owner_.at({Allocation::State::kHeld, holds_by_expiry_.begin()->second});
}

Promises::List Promises::ListIn(const Index& index, const std::string& key) {
  const auto found = index.find(key);
  return found != index.end() ? found->second : List();
}

}  // namespace gpuslice
