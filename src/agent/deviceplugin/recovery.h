#pragma once

#include "agent/deviceplugin/kubelet.h"
#include "agent/grants/node_pods.h"

// What an agent finds on its node at start, left by an earlier agent or by another system's plugin.
namespace gpuslice::agent {

using IdsByResource = std::map<std::string, std::set<std::string>>;

struct Recovery {
  IdsByResource held;                // The device IDs that pods hold.
  IdsByResource held_for_init;       // Those of them that were given to init containers.
  std::set<std::string> registered;  // The resources that the kubelet takes for devices.
};

// `pods` is none when the API server did not answer. Every pod in the checkpoint then counts as running.
// Fails if a pod counts in a finer unit than the node's: the kubelet compares bare counts, so the pod's would
// be more than the node has.
Result<Recovery> Recover(const Checkpoint& checkpoint, const std::optional<Pods>& pods, const Node& node);

// Takes the kubelet's word for who has been served `resource`, and with which cards.
void RecoverGrants(Grants& grants, const std::vector<StoredReply>& replies, const std::string& resource,
                   const Node& node, Time now);

}  // namespace gpuslice::agent
