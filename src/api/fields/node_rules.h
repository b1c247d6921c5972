#pragma once

#include "api/fields/fields.h"
#include "api/fields/node_labels.h"

// kube-scheduler's rules on which nodes a pod may go to, for where there is no kube-scheduler to ask. Rules
// that depend on other pods, as pod affinity and topology spread do, are not among them.
namespace gpuslice {

struct NodeTraits {
  struct Taint {
    std::string key;
    std::string value;
    std::string effect;

    friend auto operator<=>(const Taint&, const Taint&) = default;
  };

  std::string name;
  NodeLabels labels;
  std::vector<Taint> taints;  // Those that bar pods. A cordon is one.
  std::optional<std::int64_t> most_pods;
  // For a node that does not exist yet: whether a label that it lacks may turn out to have any value.
  bool (*may_have_any_value)(std::string_view label) = nullptr;
};

inline constexpr const char* kCordonTaint = "node.kubernetes.io/unschedulable";
inline constexpr const char* kHostnameLabel = "kubernetes.io/hostname";
inline constexpr const char* kRequiredAffinity = "requiredDuringSchedulingIgnoredDuringExecution";
inline constexpr const char* kArchitectureLabel = "kubernetes.io/arch";

NodeTraits ReadTraits(const Json& node);

bool IsCordoned(const Json& node);

// By the spec's nodeName, nodeSelector and required node affinity.
bool Selects(const Json& spec, const NodeTraits& node);

// By a NodeSelector, as a node affinity and a PersistentVolume have. A null one selects every node.
bool SelectsNode(const Json& selector, const NodeTraits& node);

// The first taint that keeps the pod off the node, or null. None does if the spec names its node.
const NodeTraits::Taint* UntoleratedTaint(const Json& spec, const NodeTraits& node);

inline bool MayRunOn(const Json& spec, const NodeTraits& node) {
  return Selects(spec, node) && UntoleratedTaint(spec, node) == nullptr;
}

// By a LabelSelector. A null one selects nothing, and an empty one everything.
bool SelectsLabels(const Json& selector, const TextMap& labels);

// Whether the spec has a rule that MayRunOn does not apply.
bool DependsOnOtherPods(const Json& spec);

}  // namespace gpuslice
