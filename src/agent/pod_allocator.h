#pragma once

#include "agent/deviceplugin/allocator.h"
#include "agent/publish/pod_annotator.h"
#include "agent/resize/resizer.h"
#include "agent/settings.h"

namespace gpuslice::agent {

// The part of the agent that deals with pods: it follows them, grants them their cards, resizes them and
// keeps their records. `client` must be stopped before this is destroyed.
class PodAllocator {
 public:
  PodAllocator(const Settings& settings, const std::shared_ptr<kube::Login>& login, kube::Client& client,
               const NodePublisher& publisher, NodeState& state, const std::vector<Offer>& offers,
               ShareStore& shares, Allocator::Deliverer deliver, PodAnnotator::WarningsOf warnings_of);

  [[nodiscard]] DevicePlugin::Handlers HandlersFor(const std::string& resource);

  bool BetweenAdmissions(const std::function<void()>& change) { return allocator_.BetweenCalls(change); }

  // Empty once they are.
  [[nodiscard]] std::string WhyPodsAreNotKnown() const {
    return watcher_ ? watcher_->WhyNotLoaded() : "starting";
  }

 private:
  Allocator allocator_;
  VolcanoPeer volcano_;
  PodAnnotator annotator_;
  Resizer resizer_;
  std::optional<kube::Watcher> watcher_;
  Thread annotating_;
};

}  // namespace gpuslice::agent
