#pragma once

#include <set>

#include "api/fields/fields.h"

// The objects through which gpuslice speaks to Cluster Autoscaler and Karpenter.
namespace gpuslice {

// On every placeholder pod, and on one GPU pod of each node that is in use. A placeholder has an
// anti-affinity to it, and so needs a node to itself.
inline constexpr const char* kOccupiesLabel = "gpuslice.io/occupies";
inline constexpr const char* kPlaceholderLabel = "gpuslice.io/placeholder";
inline constexpr const char* kPlaceholderScheduler = "gpuslice-never";  // No scheduler has this name.
// On a waiting pod: a sentence that says whether a node has been asked for.
inline constexpr const char* kScaleUpAnnotation = "gpuslice.io/scale-up";
// On a node: which of the autoscalers' annotations gpuslice wrote.
inline constexpr const char* kGuardAnnotation = "gpuslice.io/scale-down-guard";

// A pool can give its new nodes this taint. The autoscalers count such a node as still starting, and so add
// no other in its place while its agent starts.
inline constexpr const char* kStartupTaint = "startup-taint.cluster-autoscaler.kubernetes.io/gpuslice";
// The merge patch that removes it, or null if the node lacks it. It fails if the node has changed.
Json StartupTaintRemoval(const Json& node);

// Whether an autoscaler gives a node this taint as it begins to remove it.
inline bool IsRemovalTaint(std::string_view key) {
  return key == "ToBeDeletedByClusterAutoscaler" || key == "karpenter.sh/disrupted";
}
inline bool IsAutoscalersTaint(std::string_view key) { return key == kStartupTaint || IsRemovalTaint(key); }

// A pod that no scheduler binds. `rules` has its nodeSelector, node affinity and tolerations.
Json PlaceholderPod(const std::string& name, const std::string& pool, const Json& rules, Host host);
// The patch of its status after which an autoscaler acts on it.
Json UnschedulableStatus();

// The annotations of a node that keep an autoscaler from removing it.
struct Guard {
  std::set<std::string> ours;
  std::set<std::string> others;  // Someone else wrote these, so they are never changed.
  bool is_marked = false;        // It has kGuardAnnotation.

  [[nodiscard]] bool IsComplete() const;
};
Guard ReadGuard(const Json& node);

// The merge patch that completes or lifts the guard. It fails if the node is no longer at `version`.
Json GuardPatch(const Guard& guard, bool guards, const std::string& version);

}  // namespace gpuslice
