#pragma once

#include "agent/compute/gates.h"
#include "agent/compute/gpu_time.h"
#include "agent/grants/node_state.h"
#include "agent/limits/operator_choices.h"

namespace gpuslice::agent {

// Holds the node's containers to their compute shares, and keeps the state's count of their GPU time.
class ComputeManager {
 public:
  ComputeManager(std::string state_folder, const OperatorChoices& choices, NodeState& state)
      : state_folder_(std::move(state_folder)), choices_(choices), state_(state), known_(state) {}

  // Call it ten times a second, from one thread. It makes no call to the API server.
  void Tick();

 private:
  // One container on one card.
  struct Account {
    std::string folder;
    bool is_pod_pending = false;
    bool has_limiter = false;        // Some process has loaded it.
    std::optional<Gates::Use> last;  // At the last count.
    CardUser user;
    GpuTime time;
    std::int64_t last_used = 0;  // In seconds of Unix time.
  };
  using Key =
      std::tuple<std::string, std::string, std::string>;  // The card, the pod's UID and the container.

  void ListContainers();
  void UpdateTerms();
  void Count(double elapsed);
  // Returns how long its card was contended. `is_all_counted` is about the memory in use on that card.
  double BeginInterval(const std::string& card, bool is_all_counted, Account& account);
  static void EndInterval(double elapsed, Account& account);

  const std::string state_folder_;
  const OperatorChoices& choices_;
  NodeState& state_;
  CachedState known_;
  Gates gates_;
  struct Listed {
    std::string folder;
    const Pod* pod = nullptr;  // In `known_`.
    ContainerRequest request;
  };
  std::vector<Listed> containers_;
  std::map<std::string, Gates::Terms> terms_;
  std::map<Key, Account> accounts_;
  Time counted_at_ = Clock::now();
  Time files_awaited_until_;
};

}  // namespace gpuslice::agent
