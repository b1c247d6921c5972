#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "api/fields/fields.h"

namespace gpuslice::agent {

// An Allocate reply that the kubelet has stored, from this agent or the plugin before it.
struct StoredReply {
  std::string pod_uid;
  std::string container;
  std::string resource;
  TextMap variables;
  std::vector<std::string> device_ids;
};

struct Checkpoint {
  std::vector<StoredReply> replies;  // Some may be of pods that have ended.
  std::set<std::string> registered;  // The resources that the kubelet takes for devices.
};

// The device manager's checkpoint. Its format is the kubelet's own and has no version, so nothing depends on
// it alone.
Result<Checkpoint> ParseCheckpoint(std::string_view text);

}  // namespace gpuslice::agent
