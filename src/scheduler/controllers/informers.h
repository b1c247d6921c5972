#pragma once

#include "kube/watcher.h"
#include "scheduler/cache/cache.h"
#include "scheduler/controllers/node_directory.h"

namespace gpuslice::scheduler {

// Keeps the cache in step with the cluster's nodes, pods, ResourceClaims and quotas, and with the ConfigMaps
// that close cards.
class Informers {
 public:
  Informers(const std::shared_ptr<kube::Login>& login, SchedulerCache& cache);

  // Empty once the lists are loaded. Before that, any answer could overbook a card.
  [[nodiscard]] std::string WhyNotReady() const;

  // Whether nodes and pods are loaded, and their watches are alive.
  [[nodiscard]] bool IsCurrent() const;

  // Of the watches on nodes and on pods.
  [[nodiscard]] std::map<std::string, Clock::duration> Ages() const {
    return {{"nodes", nodes_.Age()}, {"pods", pods_.Age()}};
  }

  [[nodiscard]] const NodeDirectory& directory() const { return directory_; }

  // Whether an object has shown a placeholder's label or a guard since the last call.
  bool TakeSignsOfAutoscaling() { return has_seen_autoscaling_.exchange(false); }

 private:
  NodeDirectory directory_;
  std::atomic<bool> has_seen_autoscaling_ = false;
  kube::Watcher nodes_;
  kube::Watcher claims_;
  kube::Watcher pods_;
  kube::Watcher withdrawals_;
  kube::Watcher quotas_;
};

}  // namespace gpuslice::scheduler
