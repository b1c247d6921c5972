#pragma once

#include "agent/grants/node_state.h"
#include "agent/publish/volcano_peer.h"

namespace gpuslice::agent {

// Tells the API server what pods were granted, after Allocate has returned: it marks them served or failed in
// the other systems' annotations, records pods that those started, restores annotations that were edited, and
// posts events. While nothing changes it writes nothing.
class PodAnnotator {
 public:
  PodAnnotator(const NodeState& state, const NodePublisher& publisher, kube::Client& client,
               VolcanoPeer& volcano, bool allows_opt_out)
      : state_(state),
        publisher_(publisher),
        client_(client),
        volcano_(volcano),
        allows_opt_out_(allows_opt_out) {}

  // Call it regularly, from one thread. It blocks on the API server.
  void Tick();

 private:
  struct Written {
    // The watch shows the old annotations until it has caught up with the patch.
    std::string patched_version;
    std::set<std::string> event_reasons;
  };

  Result<> Keep(const NodePod& seen, const Grants& grants, Written& written);
  Result<> Annotate(const NodePod& seen, TextMap wanted, Written& written);

  const NodeState& state_;
  const NodePublisher& publisher_;
  kube::Client& client_;
  VolcanoPeer& volcano_;
  const bool allows_opt_out_;
  std::map<std::string, Written> written_;  // By UID.
  std::uint64_t kept_generation_ = 0;
  Time next_try_;
  log::RecurringProblem trouble_{"pods' records are up to date again"};
};

}  // namespace gpuslice::agent
