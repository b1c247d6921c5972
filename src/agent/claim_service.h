#pragma once

#include "agent/dra/claim_allocator.h"
#include "agent/dra/slice_publisher.h"
#include "agent/settings.h"

namespace gpuslice::agent {

// The part of the agent that is a DRA driver. `client` must be stopped before this is destroyed.
class ClaimService {
 public:
  ClaimService(const Settings& settings, const std::shared_ptr<kube::Login>& login, kube::Client& client,
               const NodePublisher& publisher, NodeState& state, ClaimAllocator::Hooks hooks);

  // Keeps the plugin listening. Call it often. Empty while claims are served.
  std::string Tend();

 private:
  ClaimAllocator allocator_;
  SlicePublisher slice_;
  DraPlugin plugin_;
  Thread thread_;
};

}  // namespace gpuslice::agent
