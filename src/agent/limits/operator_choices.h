#pragma once

#include "agent/limits/container_limits.h"
#include "agent/publish/node_publisher.h"

namespace gpuslice::agent {

// What holds for a pod, by the agent's flags, the labels of the node and of the pod's namespace, and as much
// of the pod's own wishes as those allow. Safe from any thread.
class OperatorChoices {
 public:
  OperatorChoices(const LimitOptions& options, const std::shared_ptr<kube::Login>& login,
                  const NodePublisher& publisher);

  // Whether the namespaces' labels are known, or the agent has no right to know them.
  [[nodiscard]] bool KnowsNamespaces() const { return namespaces_.WhyNotLoadedIfAllowed().empty(); }

  // The namespace's choice comes before the node's, and that before the cluster's. A pod can only ask for
  // less, and only where the operator allows it.
  [[nodiscard]] Enforcement MemoryMode(const std::string& ns, const ContainerRequest& container) const;
  [[nodiscard]] Enforcement ComputeMode(const std::string& ns, const ContainerRequest& container) const;
  // Whether a container of some namespace would get the limiter.
  [[nodiscard]] bool IsLimiterUsed() const;

  [[nodiscard]] bool IsCritical(const std::string& ns, const ContainerRequest& container) const;

  // In seconds, or 0 for none. The shorter of the pod's and its namespace's holds.
  [[nodiscard]] std::int64_t IdleTimeoutOf(const Pod& pod) const;

  // One sentence for each wish of the pod, and each label of its namespace or node, that has no effect.
  [[nodiscard]] std::vector<std::string> WarningsFor(const Pod& pod) const;

 private:
  kube::Subscriber NamespaceSubscriber();
  [[nodiscard]] std::string ChoiceIn(const std::string& ns, const char* key) const;
  [[nodiscard]] Enforcement ModeOf(const char* key, Enforcement clusters, const std::string& ns,
                                   Enforcement wished) const;

  const LimitOptions& options_;
  const NodePublisher& publisher_;
  mutable std::mutex mutex_;
  std::map<std::string, TextMap> by_namespace_;  // Only those that choose something.
  kube::Watcher namespaces_;
};

// A memory limit that is off loads no library, unless the container's launches have to be gated.
inline bool NeedsLimiter(Enforcement memory, Enforcement compute) {
  return memory != Enforcement::kOff || compute == Enforcement::kEnforce;
}

}  // namespace gpuslice::agent
