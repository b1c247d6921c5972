#pragma once

#include "agent/grants/node_state.h"
#include "agent/publish/volcano_peer.h"

namespace gpuslice::agent {

// Tells the API server what pods were granted, after Allocate has returned: it marks them served or failed in
// the other systems' annotations, records pods that those started, restores annotations that were edited, and
// posts events. While nothing changes it writes nothing.
class PodAnnotator {
 public:
  // Those that the pod's own request does not show.
  using WarningsOf = std::function<std::vector<std::string>(const Pod&)>;

  PodAnnotator(const NodeState& state, const NodePublisher& publisher, kube::Client& client,
               VolcanoPeer& volcano, WarningsOf warnings_of)
      : state_(state),
        publisher_(publisher),
        client_(client),
        volcano_(volcano),
        warnings_of_(std::move(warnings_of)) {}

  // Call it regularly, from one thread. It blocks on the API server.
  void Tick();

 private:
  struct Written {
    // The watch shows the old annotations until it has caught up with the patch.
    std::string patched_version;
    TextMap events;  // The last message by reason.
  };

  Result<> Keep(const NodePod& seen, const Grants& grants, Written& written);
  Result<> Annotate(const NodePod& seen, TextMap wanted, Written& written);

  const NodeState& state_;
  const NodePublisher& publisher_;
  kube::Client& client_;
  VolcanoPeer& volcano_;
  const WarningsOf warnings_of_;
  std::map<std::string, Written> written_;  // By UID.
  std::uint64_t kept_generation_ = 0;
  Time next_try_;
  log::RecurringProblem trouble_{"pods' records are up to date again"};
};

}  // namespace gpuslice::agent
