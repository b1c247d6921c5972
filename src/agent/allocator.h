#pragma once

#include "agent/device_plugin.h"
#include "agent/granting.h"
#include "agent/matching.h"
#include "agent/node_state.h"

namespace gpuslice::agent {

// Answers Allocate: finds out which container the kubelet is admitting, and grants it its cards.
//
// A refusal is final for the pod, and all admission on the node waits meanwhile. So the watch's cache is used
// where it leaves no doubt, and otherwise the API server is asked again and again until `patience` is over.
class Allocator {
 public:
  using Deliverer =
      std::function<Result<Delivery>(const Pod&, const ContainerRequest&, const Placement& located)>;

  Allocator(NodeState& state, kube::Client& client, std::string pod_resources_socket, Duration patience,
            Deliverer deliver)
      : state_(state),
        client_(client),
        pod_resources_socket_(std::move(pod_resources_socket)),
        patience_(patience),
        deliver_(std::move(deliver)) {}

  Result<Delivery> Allocate(const AllocateCall& call);

 private:
  enum class Source : std::uint8_t { kCache, kApiServer };
  struct Setback {
    std::string message;
    bool is_final = false;
    std::string pod_uid;  // Once the pod is known.
  };
  using Outcome = std::expected<Delivery, Setback>;

  Outcome Try(const AllocateCall& call, Source source, Duration timeout);
  Result<NodeState::Snapshot> ListAfresh(Duration timeout);
  bool WasReplaced(const Pod& pod);
  Outcome Serve(const AllocateCall& call, const Candidate& candidate, const Decision& decision,
                Duration timeout);

  NodeState& state_;
  kube::Client& client_;
  const std::string pod_resources_socket_;
  const Duration patience_;
  const Deliverer deliver_;
  std::timed_mutex one_at_a_time_;
};

}  // namespace gpuslice::agent
