#pragma once

#include "report/pending/obstacles.h"

namespace gpuslice::report {

// Whether kube-scheduler's message names a rule that Obstacles do not cover, such as pod affinity.
bool NamesOtherRule(const std::string& message);

// Whether kube-scheduler has passed some nodes over for the pod's ResourceClaims, and the rest only for their
// cards, taints, labels, CPU or memory.
bool BlamesOnlyClaims(const std::string& message);

// The obstacles of a pod as kube-scheduler's message tells them, for gpuslice-scheduler, which keeps neither
// the pods' rules nor the nodes' labels and taints. The message counts nodes by reason and names none, so
// where several reasons could apply to a node, the barrier only quotes it.
class SchedulerMessage {
 public:
  SchedulerMessage(const Pod& pod, const Ledger& ledger);

  // `was_offered` is whether kube-scheduler asked filter about the node, where that is known.
  [[nodiscard]] Obstacles ObstaclesOn(const NodeInfo& info, bool cards_would_do,
                                      std::optional<bool> was_offered) const;

 private:
  const Pod& pod_;
  bool names_cordon_ = false;
  bool names_host_ = false;    // CPU or memory is short.
  bool names_amount_ = false;  // GPU memory is, where kube-scheduler counts that itself.
  bool bars_all_ = false;      // No node got as far as its resources.
  Obstacles likeliest_;
};

}  // namespace gpuslice::report
