#pragma once

#include "cluster/volumes.h"
#include "kube/events.h"
#include "scheduler/autoscaling/demand.h"
#include "scheduler/autoscaling/node_types.h"
#include "scheduler/autoscaling/placeholders.h"
#include "scheduler/autoscaling/scale_down_guard.h"

namespace gpuslice::scheduler {

struct AutoscalingOptions {
  bool is_on = false;
  std::vector<Pool> pools;
  std::string ns;  // Of the placeholders.
  bool guards_nodes = true;
};

// Tells Cluster Autoscaler or Karpenter how many GPU nodes to add, and which one it may remove. Each round
// works all of that out afresh from the ledger.
class Autoscaler {
 public:
  Autoscaler(const std::shared_ptr<kube::Login>& login, SchedulerCache& cache, kube::Client& client,
             const NodeDirectory& nodes, const AutoscalingOptions& options);

  // Call it regularly from one thread, on the leading instance, while the cache is current. It blocks.
  void Tick();

  [[nodiscard]] std::size_t NodesWanted() const { return placeholders_.Count(); }  // Safe from any thread.

 private:
  WaitingDemand TakeDemand(Snapshot& cluster, Time now);
  NewNodesPlan PlanNodes(const Snapshot& cluster, std::vector<Applicant> applicants,
                         const std::vector<PoolNodeType>& types, const Policy& policy,
                         SchedulingRules& rules);
  void OpenStartedNodes(const Snapshot& cluster);
  void Tell(const Pod& pod, const std::string& news, Time deadline);

  SchedulerCache& cache_;
  kube::Client& client_;
  const NodeDirectory& nodes_;
  const kube::EventPoster post_ = kube::PosterOn(client_);
  NodeTypes types_;
  cluster::Volumes volumes_{client_};
  Placeholders placeholders_;
  ScaleDownGuard guard_;
  std::map<std::string, Time> waiting_since_;  // By UID.
  bool has_started_ = false;
  Time next_round_;
  log::RecurringProblem scale_up_{"nodes can be asked for again"};
  log::RecurringProblem opening_{"startup taints can be removed again"};
  log::RecurringProblem scale_down_{"nodes can be guarded again"};
};

}  // namespace gpuslice::scheduler
