#pragma once

#include <list>

#include "agent/allocator.h"
#include "agent/pod_keeper.h"
#include "agent/settings.h"

namespace gpuslice::agent {

// Everything that the agent runs once it has cards to offer.
class Service {
 public:
  Service(const Settings& settings, const std::shared_ptr<kube::Login>& login, const Node& node,
          std::vector<Offer> offers);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service();

  // Keeps the plugins registered. Call it often. It fails while a pod could not be served.
  Result<> Tend();

 private:
  void Recover(const std::string& resource);

  const std::string device_plugin_folder_;
  NodeState state_;
  kube::Client client_;
  Allocator allocator_;
  PodKeeper keeper_;
  std::list<DevicePlugin> plugins_;
  std::optional<kube::Watcher> watcher_;
  std::jthread keeper_thread_;
  log::RecurringProblem trouble_{"the kubelet has every resource again"};
};

}  // namespace gpuslice::agent
