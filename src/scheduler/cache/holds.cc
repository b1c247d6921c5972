#include "scheduler/cache/holds.h"

#include <utility>

namespace gpuslice::scheduler {

void Holds::Put(Pod pod, Ledger::Revision revision, Time now) {
  const std::string uid = pod.uid;
  Drop(uid);
  uids_by_node_[pod.node].insert(uid);
  by_end_.emplace(now + kLength, uid);
  by_uid_.emplace(uid, Hold{.pod = std::move(pod), .revision = revision, .end = now + kLength});
}

void Holds::Drop(const std::string& uid) {
  const auto dropped = by_uid_.extract(uid);
  if (dropped.empty()) return;
  const Hold& hold = dropped.mapped();
  std::set<std::string>& neighbours = uids_by_node_[hold.pod.node];
  neighbours.erase(hold.pod.uid);
  if (neighbours.empty()) uids_by_node_.erase(hold.pod.node);
  freed_.insert(hold.pod.node);
  by_end_.erase({hold.end, hold.pod.uid});
}

std::vector<Pod> Holds::TakeExpired(Time now) {
  std::vector<Pod> expired;
  while (!by_end_.empty() && by_end_.begin()->first <= now)
    Drop(expired.emplace_back(by_uid_.at(by_end_.begin()->second).pod).uid);
  return expired;
}

void Holds::Charge(const Ledger& ledger, const Node& node, const std::string& except_uid, Counted counted,
                   Occupancy& occupancy) const {
  const auto uids = uids_by_node_.find(node.name);
  if (counted == Counted::kNone || uids == uids_by_node_.end()) return;
  for (const std::string& uid : uids->second) {
    const Hold& hold = by_uid_.at(uid);
    const Pod* real = ledger.FindPod(uid);
    const bool waits = real != nullptr
                           ? real->node.empty()
                           : counted == Counted::kOfLikelyPods && !ledger.HasReached(hold.revision);
    if (waits && uid != except_uid) Occupy(occupancy, hold.pod, node);
  }
}

std::set<std::string> Holds::TakeFreedNodes() { return std::exchange(freed_, {}); }

}  // namespace gpuslice::scheduler
