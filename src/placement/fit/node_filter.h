#pragma once

#include <array>
#include <limits>

#include "placement/fit/place.h"

namespace gpuslice {

// The cost of a pod that asks for no GPU on a node that has none, where it is in nobody's way.
inline constexpr double kHarmless = -std::numeric_limits<double>::infinity();

// Whether nodes would admit one pod and have cards for it. Beyond Placer, a node must serve the pod's
// spelling and its kubelet must offer the devices: a node's cards stay published after its agent has died. A
// pod that asks for no GPU, or is all the business of NVIDIA's own plugin on a node, fits there with no
// cards.
//
// With an allowance, it also refuses a node on which the pod would book more than is left.
//
// The NodeInfos that it is shown must not change while it lives.
class NodeFilter {
 public:
  NodeFilter(const Pod& pod, const Policy& policy, std::optional<Allowance> allowance = std::nullopt);
  NodeFilter(const NodeFilter&) = delete;
  NodeFilter& operator=(const NodeFilter&) = delete;
  ~NodeFilter();

  // For nodes that kube-scheduler has passed; call it first. A plain nvidia.com/gpu request then fits on
  // those that are not ours too: a DRA driver serves that name with no sign of it on the Node.
  void TrustKubeScheduler() { trusts_kube_scheduler_ = true; }

  // From now on the node has this room in place of its NodeInfo's.
  void Suppose(const NodeInfo& info, Occupancy occupancy);

  // As Placer's.
  std::optional<Refusal> WhyNot(const NodeInfo& info);
  std::optional<double> Cost(const NodeInfo& info);
  std::expected<Fit, Refusal> Place(const NodeInfo& info);

  [[nodiscard]] const std::optional<Allowance>& allowance() const { return allowance_; }

  // The least that the pod would count as in a quota, on any node that has been judged.
  [[nodiscard]] QuotaUse LeastUse() const;

 private:
  struct Case;
  struct KnownCost {
    const Case* of = nullptr;
    const NodeInfo* info = nullptr;
    std::optional<double> cost;
  };

  const Case& CaseOf(const NodeInfo& info);
  [[nodiscard]] const Occupancy& OccupancyOf(const NodeInfo& info) const;

  const Pod& pod_;
  const Policy& policy_;
  const std::optional<Allowance> allowance_;
  const bool names_cards_;
  bool trusts_kube_scheduler_ = false;
  SearchBudget budget_;
  absl::flat_hash_map<const Node*, std::unique_ptr<Case>> cases_;  // By node class.
  absl::flat_hash_map<const NodeInfo*, Occupancy> supposed_;
  std::array<KnownCost, 128> known_costs_;  // By digest, since many nodes are filled alike.
};

}  // namespace gpuslice
