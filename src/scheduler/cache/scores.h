#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace gpuslice::scheduler {

struct Scores {
  std::vector<int> of_nodes;
  std::optional<std::size_t> best;  // Where one node was singled out.
};

// kube-scheduler takes whole scores up to 10, and picks at random among the highest. So the cheapest node,
// the first by name among equals, alone gets 10, with a lead that the chart's weights build on. The others
// get 1 to 5 by rank, finest at the top, which counts when the pod's own preferences rule the best out. Nodes
// with no cost get 0. Where the pod is harmless, all such nodes get 10, and kube-scheduler chooses among
// them.
Scores ScoresFor(std::span<const std::string_view> nodes, std::span<const std::optional<double>> costs);

}  // namespace gpuslice::scheduler
