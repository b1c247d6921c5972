#pragma once

#include "agent/mig/mig_manager.h"

namespace gpuslice::agent {

// Whether the container is booked on an on-demand card.
bool NeedsInstances(const ContainerRequest& container, const Placement& located);

// Has those instances created. The card itself holds the container to them, so it gets no limiter.
Result<Delivery> DeliverInstances(MigManager& mig, const NodePod& seen, const ContainerRequest& container,
                                  Placement located, Node node, const DeliveryOptions& options);

}  // namespace gpuslice::agent
