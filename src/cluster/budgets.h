#pragma once

#include "kube/api.h"
#include "placement/plan/victim_rules.h"

namespace gpuslice::cluster {

// Which pods may be evicted, as far as that is known without asking for each: by the cluster's
// PodDisruptionBudgets as last listed, and by the evictions that the API server has refused. The rules are
// those of the Eviction API. Not thread-safe.
class Budgets {
 public:
  enum class Change : std::uint8_t { kNone, kTighter, kLooser };

  // Lists the budgets unless they were listed within `age`, and forgets old refusals. It blocks.
  Result<Change> Refresh(kube::Client& client, Duration age);

  // As gpuslice::ProtectionOf. The pointer lasts until the next Refresh.
  const Protection* ProtectionOf(const Pod& pod);

  void NoteEvicted(const Pod& pod);
  void NoteRefused(const Pod& pod, Protection protection);

 private:
  struct Budget {
    Protection protection;
    Json selector;
    bool lets_unready_pods_go = false;
  };
  using BudgetsByName = std::map<std::string, Budget>;

  [[nodiscard]] Change ChangeTo(const std::map<std::string, BudgetsByName>& listed) const;
  Protection* BudgetOf(const Pod& pod);

  std::map<std::string, BudgetsByName> by_namespace_;
  std::optional<Time> listed_at_;
  // The budget that covers the pods with a namespace and labels, by a hash of those.
  absl::flat_hash_map<std::size_t, Budget*> covering_;
  std::map<std::string, Budget> overlaps_;      // Each stands for several budgets that cover one pod.
  std::map<std::string, Protection> refusals_;  // By UID.
  Time last_refusal_;
};

}  // namespace gpuslice::cluster
