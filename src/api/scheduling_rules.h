#pragma once

#include <absl/container/node_hash_map.h>

#include <functional>

#include "api/fields/node_rules.h"
#include "model/snapshot.h"

namespace gpuslice {

// By the NAMESPACE/NAME of its claim, the NodeSelector of each bound PersistentVolume. It is null for a
// volume that every node reaches.
using VolumeRules = std::map<std::string, Json>;
void AddVolumeRule(const Json& volume, VolumeRules& rules);

// Those of kube-scheduler's filters that can be applied without it, apart from CPU and memory: node selectors
// and affinity, taints, the limit on pods, host ports, required anti-affinity and bound volumes. Where it
// cannot be sure, it refuses. Use one object for one plan, on one thread.
class SchedulingRules {
 public:
  using TraitsOf = std::function<const NodeTraits*(const std::string& node)>;  // Null for an unknown node.
  using Volumes = std::function<const VolumeRules&()>;  // It is called only for a pod that has volume claims.

  // The nodes of `cluster` must outlive it. Anti-affinity between nodes goes by the pods that it has now.
  SchedulingRules(const Snapshot& cluster, TraitsOf traits_of, Volumes volumes)
      : cluster_(cluster), traits_of_(std::move(traits_of)), volumes_(std::move(volumes)) {}

  // A pod that has a node may stay there for all that cannot be checked, and may go to no other.
  bool MayRunOn(const Pod& pod, const NodeInfo& info);

  // Whether no pod of that node excludes this one, and none is excluded by it.
  bool MayJoin(const Pod& pod, const NodeInfo& info);

  // The members of the pod's spec that choose nodes, with what its bound volumes add to its node affinity.
  Json NodeRulesOf(const Pod& pod);

 private:
  using Domains = std::set<std::pair<std::string, std::string>>;  // Each is a node label with its value.

  const Json& Parsed(const InternedText& text);
  bool ReachesVolumes(const Pod& pod, const NodeTraits& node);
  bool Repels(const Json& term, const Pod& owner, const Pod& other);
  bool Exclude(const Pod& one, const Pod& other);
  void AddDomains(const Pod& owner, const Pod& other, const std::string& node, Domains& domains);
  const Domains& DomainsClosedTo(const Pod& pod);

  const Snapshot& cluster_;
  const TraitsOf traits_of_;
  const Volumes volumes_;
  absl::node_hash_map<const char*, std::pair<InternedText, Json>> parsed_;  // By where the text is.
  std::optional<std::vector<Owner>> with_exclusions_;
  std::map<std::string, Domains> closed_domains_;  // By UID.
};

}  // namespace gpuslice
