#pragma once

#include "agent/publish/node_publisher.h"
#include "api/compat/volcano.h"
#include "api/compat/volcano_vgpu.h"

namespace gpuslice::agent {

// Whether to answer the vGPU scheduler now. `handshake` is the node's annotation, or "".
bool IsHandshakeDue(std::string_view handshake, Clock::duration since_last_answer);

// Does for Volcano's scheduler what its plugins do on the Node object: answers the handshake and releases the
// node lock. It does nothing for a spelling that is off.
class VolcanoPeer {
 public:
  VolcanoPeer(const Node& node, const NodePublisher& publisher, kube::Client& client)
      : node_(node), publisher_(publisher), client_(client) {}

  // The pod has been served or has failed, so the lock that was taken for it can go.
  void Settled(const Pod& pod);

  // Call it regularly, from the thread that calls Settled. It blocks on the API server.
  void Tick();

 private:
  struct Lock {
    Spelling spelling;
    const char* annotation;
    std::string value;  // As last seen.
    Time release_at;
    Time settled_until;  // The node's watch can be behind the pod's, and show the lock only afterwards.
  };

  static bool IsDue(Lock& lock, const TextMap& annotations, Time now);

  const Node& node_;
  const NodePublisher& publisher_;
  kube::Client& client_;
  std::vector<Lock> locks_ = {{.spelling = Spelling::kVolcano, .annotation = volcano::kLock},
                              {.spelling = Spelling::kVolcanoVgpu, .annotation = volcano_vgpu::kLock}};
  std::optional<Time> last_handshake_;
  Time next_try_;
  log::RecurringProblem trouble_{"Volcano's scheduler is answered again"};
};

}  // namespace gpuslice::agent
