#pragma once

#include "api/scheduling_rules.h"
#include "base/clock.h"
#include "placement/plan/new_nodes.h"
#include "scheduler/autoscaling/pools.h"

namespace gpuslice::scheduler {

// One kind of node of a pool, and how to ask for it.
struct PoolNodeType : NodeType {
  std::string key;
  TextMap selector;
  NodeTraits traits;       // The labels that every such node has, and its lasting taints.
  bool is_learnt = false;  // From a node. Else any label that the operator has not given may have any value.
};

// How well the members of a pod's spec that choose nodes agree with the type.
Agreement AgreementOf(const Json& node_rules, const PoolNodeType& type);

// The types of the pools' nodes. A type that has been seen is remembered after its last node has gone.
class NodeTypes {
 public:
  explicit NodeTypes(std::vector<Pool> pools) : pools_(std::move(pools)) {}

  void Learn(const Snapshot& cluster, const SchedulingRules::TraitsOf& traits_of);

  // In the order of the pools, and within a pool the smallest first. A type that has been asked for in vain
  // for a while comes last.
  [[nodiscard]] std::vector<PoolNodeType> Types(Time now) const;
  [[nodiscard]] std::vector<std::size_t> MostByPool() const;
  [[nodiscard]] const Pool& pool(const NodeType& type) const { return pools_[type.pool]; }

  // The keys of those for which placeholders stand now.
  void NoteWanted(const std::set<std::string>& keys, Time now);

 private:
  const std::vector<Pool> pools_;
  std::map<std::string, PoolNodeType> learnt_;  // These four are by key.
  std::map<std::string, std::size_t> nodes_by_type_;
  std::map<std::string, Time> wanted_since_;
  std::map<std::string, Time> last_until_;
};

}  // namespace gpuslice::scheduler
