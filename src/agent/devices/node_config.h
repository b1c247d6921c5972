#pragma once

#include "agent/devices/nvml.h"
#include "api/fields/fields.h"

// What an operator chooses for one node: by the agent's flags, or by annotations on the node, which override
// them. No I/O happens here.
namespace gpuslice::agent {

inline constexpr const char* kExcludeAnnotation = "gpuslice.io/exclude-cards";
inline constexpr const char* kReserveAnnotation = "gpuslice.io/reserve-memory";
inline constexpr const char* kMostPodsAnnotation = "gpuslice.io/max-pods-per-card";
inline constexpr const char* kOnDemandAnnotation = "gpuslice.io/mig-on-demand";

struct NodeConfig {
  std::vector<std::string> excluded;  // UUIDs or indexes.
  Bytes reserve;
  int most_pods = 0;                   // 0 for any number.
  std::vector<std::string> on_demand;  // As in DiscoveryOptions.

  friend bool operator==(const NodeConfig&, const NodeConfig&) = default;
};

// The error names the annotation and how to write it.
Result<NodeConfig> Overridden(NodeConfig by_flags, const TextMap& annotations);

Result<std::vector<std::string>> ReadExcluded(std::string_view list);
Result<std::vector<std::string>> ReadOnDemand(std::string_view list);

bool IsExcluded(const Card& card, const NodeConfig& choices);

// Whether the operator has taken the card back, wholly or from MIG on demand. It stays until its pods have
// ended.
bool IsLeaving(const Card& card, const NodeConfig& choices);

}  // namespace gpuslice::agent
