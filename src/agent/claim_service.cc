#include "agent/claim_service.h"

namespace gpuslice::agent {

ClaimService::ClaimService(const Settings& settings, const std::shared_ptr<kube::Login>& login,
                           kube::Client& client, const NodePublisher& publisher, NodeState& state,
                           ClaimAllocator::Hooks hooks)
    : allocator_(ClaimStore(settings.limits.folder, settings.cdi_folder), state, client, std::move(hooks)),
      slice_(login, state, publisher, client),
      plugin_(settings.plugin_registry_folder, state.node().name,
              {.prepare = std::bind_front(&ClaimAllocator::Prepare, &allocator_),
               .unprepare = std::bind_front(&ClaimAllocator::Unprepare, &allocator_)}),
      thread_(Repeat(std::chrono::milliseconds(100), [this] {
        slice_.Tick();
        allocator_.Audit();
      })) {}

std::string ClaimService::Tend() {
  const std::string why_not_registered = ErrorText(plugin_.Tend());
  return FirstOf({slice_.WhyNotPublished(), why_not_registered});
}

}  // namespace gpuslice::agent
