#pragma once

#include "agent/publish/node_publisher.h"
#include "base/socket_file.h"

namespace gpuslice::agent {

// Finds out whether the kubelet has the feature gate ResourceHealthStatus on, with which it copies every
// device ID that a pod holds into the pod's status. The gate exists from 1.31 and is on by default from 1.36,
// so the kubelet's version does not tell, but its metrics do. They are read only where the gate changes the
// offers.
class ResourceHealthFeatureGate {
 public:
  // `recorded` is the node as the last agent left it.
  ResourceHealthFeatureGate(kube::Config config, std::string device_plugin_folder, const Node& node,
                            const Node& recorded);

  // Call it often. It asks each `kubelet` once, and blocks for that. While the kubelet does not answer, it
  // goes by the version and by what was last known.
  bool IsOn(const std::optional<FileIdentity>& kubelet, const std::optional<SeenNode>& seen);

 private:
  [[nodiscard]] Result<bool> Ask(const std::string& url, bool if_not_listed) const;

  const kube::Config config_;
  const std::string folder_;
  bool matters_ = false;
  bool kubelet_has_no_such_devices_ = false;  // The best sign while the API server is down.
  bool was_on_ = false;
  std::optional<FileIdentity> answered_by_;
  Time next_try_;
  log::RecurringProblem trouble_{"the kubelet has shown its feature gates"};
};

}  // namespace gpuslice::agent
