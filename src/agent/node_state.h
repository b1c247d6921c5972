#pragma once

#include <functional>
#include <mutex>

#include "agent/node_pods.h"
#include "kube/watcher.h"

namespace gpuslice::agent {

// The node's pods as the watch shows them, and their grants, shared between threads.
class NodeState {
 public:
  struct Snapshot {
    Pods pods;
    Grants grants;
  };

  explicit NodeState(Node node) : node_(std::move(node)) {}

  [[nodiscard]] const Node& node() const { return node_; }

  // For a watcher of the node's pods, which must not outlive this.
  kube::Subscriber Subscriber();

  [[nodiscard]] Snapshot Take() const;
  // Grows with every change.
  [[nodiscard]] std::uint64_t Generation() const;

  void ChangeGrants(const std::function<void(Grants&)>& change);

 private:
  void Change(const std::function<void()>& change);

  const Node node_;
  mutable std::mutex mutex_;
  Snapshot state_;
  std::uint64_t generation_ = 0;
};

Pods ByUid(std::vector<NodePod> list);

}  // namespace gpuslice::agent
