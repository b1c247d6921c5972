#pragma once

#include "agent/grants/node_state.h"
#include "agent/resize/resize_reporter.h"
#include "agent/resize/share_store.h"

namespace gpuslice::agent {

// Brings running containers' shares to what their pods' annotations ask for, by the steps of model/resize.h.
// A request is carried out whole or not at all. One that is refused is carried out when it fits.
class Resizer {
 public:
  // Runs its argument while no pod is being admitted. Returns false, without running it, if one is.
  using BetweenAdmissions = std::function<bool(const std::function<void()>&)>;

  // It puts the shares that earlier agents have granted into the state.
  Resizer(NodeState& state, ShareStore& store, kube::Client& client, BetweenAdmissions between_admissions);

  // Call it ten times a second, from one thread. It blocks on the API server.
  void Tick();

 private:
  struct Tracked {
    StoredShares shares;  // Of the containers that have been looked at.
    Shares asked;
    std::int64_t ask_id = 0;
    bool grows_exactly = false;  // A larger step has been refused.
    std::string still_held;      // Why it is still shrinking,
    Time next_use_check;         // until then.

    void EndAsk() {
      asked.clear();
      ask_id = 0;
    }
  };
  using Demands = std::map<std::string, Bytes>;  // By container, the share that an allocation waits for.

  void FollowPods();
  ResizeStatus Step(const NodePod& seen, Tracked& it);
  Result<> Open(const Pod& pod, const ContainerRequest& container, Tracked& it);
  Result<Shares> TargetsOf(const Pod& pod, const ResizeWish& wish, Tracked& it);
  // These two return whether it is done. The error is a refusal.
  Result<bool> Apply(const NodePod& seen, const Shares& targets, Tracked& it);
  Result<bool> Book(const NodePod& seen, const Shares& targets, Tracked& it);
  Result<> Write(const std::string& uid, const Shares& targets, Tracked& it);
  void FinishShrinking(const std::string& uid, Tracked& it);
  Demands DemandsOf(const NodePod& seen, Tracked& it);
  void GrowByItself(const NodePod& seen, const Demands& demands, ResizeWish wish, Shares targets,
                    Tracked& it);
  void Refuse(const NodePod& seen, const Demands& demands, const Error& why);
  void Show();

  NodeState& state_;
  ShareStore& store_;
  const BetweenAdmissions between_admissions_;
  CachedState known_;
  ResizeReporter reporter_;
  std::map<std::string, Tracked> tracked_;  // By UID.
  std::int64_t last_ask_id_ = 0;
};

}  // namespace gpuslice::agent
