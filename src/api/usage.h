#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "model/bytes.h"

// The memory that is really in use on a node. It changes too often to be stored, so its agent is asked.
namespace gpuslice {

inline constexpr const char* kUsageRoute = "/usage";

// On one card. The figures are the container's own word.
struct ContainerUse {
  std::string pod_uid;
  std::string container;
  std::string card;
  Bytes used;
  Bytes peak;
  std::int64_t refusals = 0;

  [[nodiscard]] bool IsOf(const std::string& uid, const std::string& name, const std::string& uuid) const {
    return pod_uid == uid && container == name && card == uuid;
  }
};

struct NodeUse {
  std::string node;
  std::map<std::string, Bytes> cards;    // By UUID, as NVML gives it.
  std::vector<ContainerUse> containers;  // Those under the memory limit, enforced or observed.
};

std::string WriteUse(const NodeUse& use);

// None for anything but this node's report: a loopback address, or a stale one, can lead to another's.
std::optional<NodeUse> ReadUse(std::string_view text, const std::string& node);

}  // namespace gpuslice
