#include "scheduler/reservations.h"

namespace gpuslice::scheduler {

void Reservations::Put(Pod pod) {
  const std::string uid = pod.uid;
  Drop(uid);
  by_uid_.emplace(uid, std::move(pod));
}

void Reservations::Drop(const std::string& uid) {
  if (const auto dropped = by_uid_.extract(uid)) freed_.insert(dropped.mapped().node);
}

std::vector<const Pod*> Reservations::Against(const Pod& pod, const std::string& node,
                                              const Ledger& ledger) const {
  std::vector<const Pod*> binding;
  for (const auto& [uid, owner] : by_uid_) {
    // Once it is booked or bound, the ledger counts it.
    if (owner.node == node && uid != pod.uid && owner.priority >= pod.priority && ledger.NodesOf(uid).empty())
      binding.push_back(&owner);
  }
  return binding;
}

std::vector<std::string> Reservations::Nodes() const {
  std::vector<std::string> nodes;
  nodes.reserve(by_uid_.size());
  for (const auto& [uid, owner] : by_uid_) nodes.push_back(owner.node);
  return nodes;
}

}  // namespace gpuslice::scheduler
