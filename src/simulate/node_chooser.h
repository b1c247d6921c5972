#pragma once

#include "placement/fit/headroom.h"
#include "placement/fit/node_filter.h"
#include "simulate/workload/workload.h"

namespace gpuslice::simulate {

// The nodes of a replay, and kube-scheduler's part in choosing among them.
class NodeChooser {
 public:
  // The arguments must outlive it. With a seed, the order in which equal nodes are taken is shuffled, as the
  // FGD paper does. Else it is that of their names.
  NodeChooser(const std::vector<Machine>& machines, const Snapshot& cluster, std::optional<unsigned> seed);

  void NoteChanged(const std::string& node);  // Call it after each change of the snapshot.

  // The node with the least cost, among those that take the pod. Of a large cluster it compares a sample, as
  // kube-scheduler does, but it finds a node if there is any. `spec` is as in Job.
  const NodeInfo* Best(const Pod& pod, const Json* spec,
                       absl::FunctionRef<std::optional<double>(const NodeInfo&)> cost_of);

  // The numbers of all the nodes or, of a large cluster, of another sample each time.
  std::vector<std::size_t> Sample();

  // By the spec's choice of nodes, the node's taints and its limit on pods.
  [[nodiscard]] bool Allows(const Json* spec, const NodeInfo& info) const;

  // What each node says of a pod that none takes.
  [[nodiscard]] std::string Explain(const Pod& pod, const Json* spec, NodeFilter& filter) const;

 private:
  [[nodiscard]] std::vector<char> ClassesSelectedBy(const Request& request) const;
  [[nodiscard]] bool IsEligible(const Json* spec, const NodeInfo& info) const;

  const Snapshot& cluster_;
  std::vector<std::size_t> order_;  // Numbers.
  std::vector<Headroom> headroom_;  // These two are in that order.
  std::vector<std::uint32_t> class_of_;
  std::vector<const Node*> classes_;
  std::vector<std::size_t> positions_;  // These two are by number.
  std::vector<const NodeTraits*> traits_;
  std::size_t next_ = 0;  // Where the next sample starts.
  std::size_t pods_ = 0;
};

}  // namespace gpuslice::simulate
