#include "agent/pod_allocator.h"

namespace gpuslice::agent {

PodAllocator::PodAllocator(const Settings& settings, const std::shared_ptr<kube::Login>& login,
                           kube::Client& client, const NodePublisher& publisher, NodeState& state,
                           const std::vector<Offer>& offers, ShareStore& shares, Allocator::Deliverer deliver,
                           PodAnnotator::WarningsOf warnings_of)
    : allocator_({.device_plugin_folder = settings.device_plugin_folder,
                  .pod_resources_socket = settings.pod_resources_socket,
                  .timeout = std::chrono::seconds(settings.allocate_seconds)},
                 state, client, std::move(deliver)),
      volcano_(state.node(), publisher, client),
      annotator_(state, publisher, client, volcano_, std::move(warnings_of)),
      resizer_(state, shares, client, std::bind_front(&Allocator::BetweenCalls, &allocator_)) {
  // Before the watch starts, or the annotator would take running pods' annotations at their word.
  for (const Offer& offer : offers) allocator_.Recover(offer.resource);
  watcher_.emplace(login, kube::PodsOnNode(state.node().name), kube::LongWatch(), state.Subscriber());
  annotating_ = Repeat(std::chrono::milliseconds(100), [this] {
    allocator_.Audit();
    annotator_.Tick();
    resizer_.Tick();
    volcano_.Tick();
  });
}

DevicePlugin::Handlers PodAllocator::HandlersFor(const std::string& resource) {
  return {.allocate = std::bind_front(&Allocator::Allocate, &allocator_),
          .before_registering = [this, resource] { allocator_.Recover(resource); }};
}

}  // namespace gpuslice::agent
