#pragma once

#include "api/fields/node_rules.h"
#include "base/result.h"

namespace gpuslice::scheduler {

// A set of GPU nodes that an autoscaler can grow, as the operator describes it.
struct Pool {
  std::string name;
  TextMap selector;  // With none, it has every node with cards.
  // These two stand for its nodes until one has been seen. The node has no cards if none were given.
  NodeTraits traits;
  Node node;
  std::optional<std::size_t> most_nodes;

  [[nodiscard]] bool Has(const NodeTraits& other) const { return other.labels.Includes(selector); }
};

// Reads --node-pools, which is a list in YAML or JSON. An empty one gives one pool of all nodes.
Result<std::vector<Pool>> ParsePools(std::string_view text);

}  // namespace gpuslice::scheduler
