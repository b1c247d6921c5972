#pragma once

#include "placement/plan/emptying.h"
#include "scheduler/cache/cache.h"
#include "scheduler/controllers/node_directory.h"

namespace gpuslice::scheduler {

// Keeps the autoscalers from removing a node that has GPU pods, except for one node at a time whose pods
// would all find cards elsewhere. Use it from one thread. Its calls block.
class ScaleDownGuard {
 public:
  ScaleDownGuard(SchedulerCache& cache, kube::Client& client, const NodeDirectory& nodes, bool is_on)
      : cache_(cache), client_(client), nodes_(nodes), is_on_(is_on) {}

  // `cluster` has all that is promised, and the waiting pods that fit. If it is off, it only lifts guards.
  Result<> Tend(Snapshot& cluster, const Policy& policy, NodeRule may_run_on, Time deadline);

 private:
  struct NodeInUse {
    std::size_t number = 0;
    std::string name;
    Bytes booked;
    std::shared_ptr<const NodeDirectory::Entry> entry;
  };

  // It returns whether an autoscaler is emptying some node.
  bool KeepRoomForDrains(const std::vector<NodeInUse>& in_use, Emptying& emptying);
  void ChooseNodeToRelease(std::vector<NodeInUse> in_use, Emptying& emptying);

  SchedulerCache& cache_;
  kube::Client& client_;
  const NodeDirectory& nodes_;
  const bool is_on_;
  std::string released_;
  std::map<std::string, Time> released_at_;  // By node, the last time.
  std::set<std::string> drains_with_room_;
};

}  // namespace gpuslice::scheduler
