#pragma once

#include "agent/grants/node_state.h"
#include "agent/limits/operator_choices.h"

namespace gpuslice::agent {

// Tells the scheduler, through the state and so the node's record, which pods are past their idle timeout. No
// pod is named before it has been warned.
class IdleWatch {
 public:
  IdleWatch(const OperatorChoices& choices, NodeState& state, kube::Client& client)
      : choices_(choices), state_(state), known_(state), client_(client) {}

  // Call it regularly, from one thread. It blocks on the API server.
  void Tick();

 private:
  bool Warn(const Pod& pod, std::int64_t idle_seconds, std::int64_t timeout_seconds);

  const OperatorChoices& choices_;
  NodeState& state_;
  CachedState known_;
  kube::Client& client_;
  std::set<std::string> warned_;  // By UID, since they last used a card.
  Time next_round_;
  log::RecurringProblem trouble_{"idle pods are warned again"};
};

}  // namespace gpuslice::agent
