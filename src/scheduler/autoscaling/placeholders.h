#pragma once

#include "kube/watcher.h"
#include "model/snapshot.h"

namespace gpuslice::scheduler {

// The pods by which nodes are asked for, one for each node. Use it from one thread. Its calls block.
class Placeholders {
 public:
  Placeholders(const std::shared_ptr<kube::Login>& login, kube::Client& client, std::string ns);

  struct Wish {
    std::string pool;
    Json rules;  // As PlaceholderPod takes them.
    Host host;
  };
  // Brings the placeholders a step nearer to these. It stops at `deadline`.
  Result<> Keep(const std::vector<Wish>& wishes, const Snapshot& cluster, Time deadline);

  [[nodiscard]] std::size_t Count() const;  // Safe from any thread.

 private:
  struct Seen {
    kube::Ref pod;
    bool is_unschedulable = false;
  };

  // It returns false if the time was up before every node that is in use had its label.
  bool LabelNodesInUse(const Snapshot& cluster, Time deadline);

  kube::Client& client_;
  const std::string ns_;
  mutable std::mutex mutex_;
  std::vector<Seen> seen_;
  log::RecurringProblem labelling_{"GPU pods can be labelled again"};
  kube::Watcher watcher_;
};

// A write to a pod or a node that has gone or changed meanwhile is no failure.
Result<> WriteUnlessOutdated(kube::Client& client, kube::Call call);

kube::Call SetOccupiesLabel(const kube::Ref& pod, bool has_it);

}  // namespace gpuslice::scheduler
