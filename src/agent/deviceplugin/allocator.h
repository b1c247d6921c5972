#pragma once

#include "agent/deviceplugin/device_plugin.h"
#include "agent/deviceplugin/matching.h"
#include "agent/grants/granting.h"
#include "agent/grants/node_state.h"

namespace gpuslice::agent {

// Answers Allocate: finds out which container the kubelet is admitting, and grants it its cards.
//
// A refusal is final for the pod, and all admission on the node waits meanwhile. So the watch's cache is used
// where it leaves no doubt, and otherwise the API server is asked again and again until its patience is over.
class Allocator {
 public:
  using Deliverer =
      std::function<Result<Delivery>(const NodePod&, const ContainerRequest&, const Placement& located)>;

  struct Options {
    std::string device_plugin_folder;
    std::string pod_resources_socket;
    std::chrono::seconds timeout;  // For one call of Allocate.
  };

  Allocator(Options options, NodeState& state, kube::Client& client, Deliverer deliver)
      : options_(std::move(options)), state_(state), client_(client), deliver_(std::move(deliver)) {}

  Result<Delivery> Allocate(const AllocateCall& call);

  // Runs `change`, which must not block, unless a call of Allocate is under way. Returns whether it did.
  bool BetweenCalls(const std::function<void()>& change);

  // Takes the kubelet's word for whom it has been served this resource.
  void Recover(const std::string& resource);

  // Ends the grants of pods that went while the watch could not say so, such as those in the kubelet's
  // checkpoint. Call it regularly, from one thread. It blocks on the API server.
  void Audit();

 private:
  enum class Source : std::uint8_t { kCache, kApiServer };
  struct Setback {
    Error error;
    bool is_final = false;
    std::string pod_uid;  // Once the pod is known.
  };
  using Outcome = std::expected<Delivery, Setback>;

  // What one call has learnt in its tries so far.
  struct Attempt {
    const AllocateCall& call;
    Duration timeout;  // For a call to the API server.
    Time half_time;    // Of its patience.
    Time api_answers_since;
    int writes = 0;
  };

  static std::unexpected<Setback> Fail(Error error, bool is_final = false, std::string pod_uid = "");
  // Whether every pod that the kubelet has rejected shows as Failed by now.
  static bool ShowsRejections(const Attempt& attempt, Source source);
  std::expected<Candidate, Setback> Identify(Matches matches, const Attempt& attempt, Source source);
  Outcome Try(Attempt& attempt, Source source);
  Result<NodeState::Snapshot> ListAfresh(Duration timeout);
  bool IsStillThere(const Pod& pod, const Attempt& attempt);
  std::expected<void, Setback> Record(Attempt& attempt, const NodePod& seen, const Placement& placement);
  Outcome Serve(const AllocateCall& call, const Candidate& candidate, const Decision& decision);

  const Options options_;
  NodeState& state_;
  kube::Client& client_;
  const Deliverer deliver_;
  std::timed_mutex one_at_a_time_;
  Time next_audit_;
};

}  // namespace gpuslice::agent
