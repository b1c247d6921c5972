#pragma once

#include <functional>
#include <memory>

#include "base/clock.h"
#include "kube/api.h"

namespace gpuslice::agent {

// One entry of the reply to NodePrepareResources.
struct PreparedDevice {
  std::string request;  // Containers that name another request do not get it. Empty: all get it.
  std::string device;
  std::vector<std::string> cdi_devices;
};

// Serves the kubelet's DRA API. The kubelet finds the socket by itself, also after a restart.
class DraPlugin {
 public:
  struct Handlers {
    std::function<Result<std::vector<PreparedDevice>>(const kube::Ref& claim)> prepare;  // These may block.
    std::function<Result<>(const kube::Ref& claim)> unprepare;
  };

  DraPlugin(const std::string& folder, std::string node, Handlers handlers);
  DraPlugin(const DraPlugin&) = delete;
  DraPlugin& operator=(const DraPlugin&) = delete;
  ~DraPlugin();

  // Listens, as far as that is needed. Call it often. It fails until the kubelet has accepted the plugin.
  Result<> Tend();

 private:
  class Endpoint;

  const std::string path_;
  const std::string node_;
  const Handlers handlers_;
  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace gpuslice::agent
