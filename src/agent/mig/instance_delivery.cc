#include "agent/mig/instance_delivery.h"

#include "base/text.h"

namespace gpuslice::agent {

bool NeedsInstances(const ContainerRequest& container, const Placement& located) {
  return std::ranges::any_of(located.cards.at(container.name),
                             [](const std::string& id) { return ParseInstanceId(id).has_value(); });
}

Result<Delivery> DeliverInstances(MigManager& mig, const NodePod& seen, const ContainerRequest& container,
                                  Placement located, Node node, const DeliveryOptions& options) {
  std::vector<std::string>& ids = located.cards.at(container.name);
  const std::string booked = Join(ids, ",");
  for (std::string& id : ids) {
    const std::optional<MigInstance> instance = ParseInstanceId(id);
    if (!instance) continue;
    Result<Card> device = mig.Provide(seen.pod.uid, *instance);
    if (!device) return std::unexpected(device.error());
    id = device->id;
    node.cards.push_back(std::move(*device));
  }
  Delivery delivery = Deliver(container, located, node, seen.containers.at(container.name), options);
  delivery.variables[kInstancesVariable] = booked;
  return delivery;
}

}  // namespace gpuslice::agent
