#pragma once

#include "diagnose/state/cluster_state.h"
#include "webhook/mutation/mutation.h"

namespace gpuslice::diagnose {

// The webhook's own code, with the settings that the cluster shows. It stands in for a dry run that cannot be
// made, and gives the warnings of one that can.
class ForeseenWebhook {
 public:
  ForeseenWebhook(const ClusterState& cluster, Reader& reader);

  struct Foreseen {
    Json pod;
    Request request;  // With any flaw for which it would be refused, and every warning.
    std::string refusal;
    bool is_skipped = false;  // It asks for a GPU in a namespace that the webhook skips.
  };

  // The pod names its namespace.
  [[nodiscard]] Foreseen Foresee(const Json& pod) const;

  // Else it may route pods that Foresee does not.
  [[nodiscard]] bool KnowsRouting() const { return knows_routing_; }

 private:
  kube::Client& client_;
  webhook::Rules rules_;
  bool knows_routing_ = false;
  std::set<std::string> status_only_;
  webhook::CardKinds cards_;
  std::optional<std::vector<Json>> hooks_;
};

}  // namespace gpuslice::diagnose
