#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/deviceplugin/messages/checkpoint.h"

// What the kubelet can be asked. It keeps gRPC, which is slow to compile, out of other files.
namespace gpuslice::agent {

// A pod that the kubelet has admitted or is admitting now. It has no UID.
struct ListedPod {
  std::string ns;
  std::string name;
  // By container, the resources that it has devices of. Plain init containers are never here, nor sidecars in
  // older kubelets.
  std::map<std::string, std::set<std::string>> containers;
};

// PodResources' List. It is rate limited, so a failure is worth trying again.
Result<std::vector<ListedPod>> ListKubeletPods(const std::string& socket);

Result<Checkpoint> ReadCheckpoint(const std::string& device_plugin_folder);

// The kubelet makes this socket anew each time that it starts.
inline std::string KubeletSocketIn(const std::string& device_plugin_folder) {
  return device_plugin_folder + "/kubelet.sock";
}

// The kubelet calls `socket`, a file in the same folder, before it answers.
Result<> RegisterWithKubelet(const std::string& device_plugin_folder, const std::string& socket,
                             const std::string& resource);

}  // namespace gpuslice::agent
