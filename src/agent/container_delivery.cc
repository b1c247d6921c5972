#include "agent/container_delivery.h"

#include "agent/mig/instance_delivery.h"
#include "api/compat/gpushare.h"
#include "api/native.h"
#include "base/text.h"

namespace gpuslice::agent {

Result<Delivery> ContainerDelivery::ForContainer(const NodePod& seen, const ContainerRequest& container,
                                                 const Placement& located) {
  const Node& node = state_.node();
  if (NeedsInstances(container, located))
    return DeliverInstances(mig_, seen, container, located, node, options_);
  const ContainerSpec& spec = seen.containers.at(container.name);
  return Confined(TenantOf(seen.pod, container, located, node), spec,
                  Deliver(container, located, node, spec, options_));
}

Result<Delivery> ContainerDelivery::ForClaim(const Tenant& tenant, const ContainerSpec& spec) {
  Placement located;
  std::vector<std::string> amounts;
  for (const Card& card : state_.node().cards) {
    if (!tenant.shares.contains(card.id)) continue;
    located.cards[tenant.request.name].push_back(card.id);
    amounts.push_back(std::to_string(tenant.shares.at(card.id).memory.count()));
  }
  DeliveryOptions options = options_;
  // The kubelet takes no annotations from a DRA plugin, and a container engine that reads them reads CDI
  // names too.
  if (options.strategy == DeliveryOptions::Strategy::kCdiAnnotations)
    options.strategy = DeliveryOptions::Strategy::kCdiDevices;
  Delivery delivery = Deliver(tenant.request, located, state_.node(), spec, options);
  delivery.variables[native::kMemoryVariable] = Join(amounts, ",");  // They can differ by card.
  return Confined(tenant, spec, std::move(delivery));
}

Result<Delivery> ContainerDelivery::Confined(const Tenant& tenant, const ContainerSpec& spec,
                                             Delivery delivery) {
  if (tenant.request.spelling == Spelling::kGpushare &&
      publisher_.Label(gpushare::kIsolationOffLabel) == "true")
    delivery.variables[gpushare::kIsolationOff] = "true";
  return limits_.Admit(tenant, spec, delivery).transform([&] { return std::move(delivery); });
}

}  // namespace gpuslice::agent
