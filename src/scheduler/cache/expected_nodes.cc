// The part of SchedulerCache that gives a new node to the pods for which it was asked. Taken in the order in
// which kube-scheduler tries them, they might need more nodes, or small pods might take the node of a large
// one.
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

void SchedulerCache::ExpectNodes(std::vector<ExpectedNode> nodes) {
  const std::scoped_lock lock(mutex_);
  WelcomeNewNodes(Clock::now());  // The new list may already count on a node that has just come.
  expected_nodes_ = std::move(nodes);
}

void SchedulerCache::WelcomeNewNodes(Time now) {
  for (const std::string& name : ledger_.TakeNewlyServingNodes()) {
    const NodeInfo* info = ledger_.FindNodeInfo(name);
    if (info == nullptr || !ledger_.promises().On(name).empty()) continue;
    const auto found = std::ranges::find_if(expected_nodes_, [&](const ExpectedNode& it) {
      return it.is_it(info->node) && ReserveOnNewNode(it, *info, now);
    });
    if (found != expected_nodes_.end()) expected_nodes_.erase(found);
  }
}

// A gang reserves its own room, for all its pods at once.
bool SchedulerCache::ReserveOnNewNode(const ExpectedNode& expected, const NodeInfo& info, Time now) {
  bool has_any = false;
  for (const std::string& uid : expected.uids) {
    const Pod* pod = FindWaiting(uid);
    if (pod == nullptr || pod->member || ledger_.HasRoomInSight(*pod)) continue;
    NodeFilter filter(*pod, TightestFit(), ledger_.AllowanceFor(*pod, kEvicting));
    filter.Suppose(info, OccupancyFor(*pod, info, kEvicting));
    auto fit = filter.Place(info);
    if (!fit) return has_any;
    ledger_.PutPromise(PlacedOn(*pod, info.node.name, std::move(fit->placement)),
                       {.purpose = Purpose::kEviction, .expires = now + kEvictionLength});
    has_any = true;
  }
  return has_any;
}

}  // namespace gpuslice::scheduler
