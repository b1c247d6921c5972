#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/request.h"

namespace gpuslice {

struct Placement {
  std::map<std::string, std::vector<std::string>> cards;  // Card IDs by container name.
  std::optional<MemoryUnit> unit;                         // Of bare counts when it was made; else the node's.

  friend bool operator==(const Placement&, const Placement&) = default;
};

enum class Phase : std::uint8_t {
  kWaiting,   // No kubelet has reported admitting it.
  kStarted,   // Terminating included.
  kFinished,  // Succeeded or Failed.
};

struct Pod {
  std::string uid;
  std::string space;  // Its namespace.
  std::string name;
  std::string node;  // Empty until it is bound.
  Phase phase = Phase::kWaiting;
  Request request;
  std::optional<Placement> record;  // Ours. One that cannot be read is here with no cards.
  std::optional<Placement> legacy;  // What another system's annotations say.
};

inline std::string FullName(const Pod& pod) { return pod.space + "/" + pod.name; }

inline bool AsksForGpu(const Pod& pod) { return !pod.request.containers.empty(); }

// A pod holds its booking from bind until it has finished or is gone.
inline bool HoldsBooking(const Pod& pod) {
  return AsksForGpu(pod) && !pod.node.empty() && pod.phase != Phase::kFinished;
}

inline Pod PlacedOn(Pod pod, const std::string& node, Placement placement) {
  pod.node = node;
  pod.record = std::move(placement);
  pod.legacy.reset();
  return pod;
}

}  // namespace gpuslice
