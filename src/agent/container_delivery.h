#pragma once

#include "agent/limits/limit_manager.h"
#include "agent/mig/mig_manager.h"

namespace gpuslice::agent {

// All that a container is given: its cards, their MIG instances and its limits. Safe from any thread.
class ContainerDelivery {
 public:
  ContainerDelivery(const DeliveryOptions& options, const NodeState& state, const NodePublisher& publisher,
                    LimitManager& limits, MigManager& mig)
      : options_(options), state_(state), publisher_(publisher), limits_(limits), mig_(mig) {}

  Result<Delivery> ForContainer(const NodePod& seen, const ContainerRequest& container,
                                const Placement& located);
  Result<Delivery> ForClaim(const Tenant& tenant, const ContainerSpec& spec);

 private:
  Result<Delivery> Confined(const Tenant& tenant, const ContainerSpec& spec, Delivery delivery);

  const DeliveryOptions& options_;
  const NodeState& state_;
  const NodePublisher& publisher_;
  LimitManager& limits_;
  MigManager& mig_;
};

}  // namespace gpuslice::agent
