#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "model/bytes.h"

// The memory and the time that are really used on a node. They change too often to be stored, so its agent is
// asked.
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

// A container's time on one card.
struct GpuTime {
  std::string pod_uid;
  std::string container;
  std::string card;
  double busy_seconds = 0;        // In all.
  double busy_ratio = 0;          // In the last second.
  std::int64_t idle_seconds = 0;  // Since it may last have used the card, or else since it started.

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
