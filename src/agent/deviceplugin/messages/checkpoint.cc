#include "agent/deviceplugin/messages/checkpoint.h"

#include <absl/strings/escaping.h>
#include <proto/device_plugin.pb.h>

namespace gpuslice::agent {

Result<Checkpoint> ParseCheckpoint(std::string_view text) {
  // It lists every device of the node, which can be hundreds of thousands, and only the resources matter.
  const Result<Json> checkpoint = ParseJsonWithoutLists(text, "RegisteredDevices");
  if (!checkpoint) return std::unexpected(checkpoint.error());
  if (!At(*checkpoint, "Data").is_object()) {
    return FailedError("the kubelet's checkpoint has an unknown format");
  }
  Checkpoint read;
  for (const auto& resource : MembersOf(At(*checkpoint, "Data", "RegisteredDevices"))) {
    read.registered.emplace(resource.key());
  }
  for (const Json& entry : ItemsOf(At(*checkpoint, "Data", "PodDeviceEntries"))) {
    std::string bytes;
    v1beta1::ContainerAllocateResponse response;
    if (!absl::Base64Unescape(TextOf(At(entry, "AllocResp")), &bytes) || !response.ParseFromString(bytes)) {
      continue;
    }
    read.replies.push_back({.pod_uid = TextAt(entry, "PodUID"),
                            .container = TextAt(entry, "ContainerName"),
                            .resource = TextAt(entry, "ResourceName"),
                            .variables = TextMap(response.envs().begin(), response.envs().end())});
    for (const auto& numa_node : MembersOf(At(entry, "DeviceIDs"))) {
      for (const Json& id : ItemsOf(numa_node.value()))
        read.replies.back().device_ids.emplace_back(TextOf(id));
    }
  }
  return read;
}

}  // namespace gpuslice::agent
