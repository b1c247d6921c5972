#pragma once

#include <set>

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

// As the last agent left it.
Node RecordedNode(const TextMap& annotations);

// Null unless the record has the card, or remembers that it needs a reset.
const Card* FindRecorded(const Node& recorded, const std::string& uuid);

// Sets the node's cards to those found. One that cannot be offered any more stays, out of service, so that
// its pods stay known. Apply then decides whether it is needed.
void TakeCards(Discovery found, const Node& recorded, Node& node);

// Sets the node's cards by the choices. An excluded card whose UUID is in `busy` stays, but takes no new pod.
// One that CUDA cannot share is left out, unless it is in `busy`. None stands for pods that are not known.
// The cards in `with_instances` have MIG instances of ours, and count as busy either way.
void Apply(const NodeConfig& choices, const std::optional<std::set<std::string>>& busy,
           const std::set<std::string>& with_instances, Node& node);

// For the cards that the node has by now. One that does not answer keeps the links that were recorded, and so
// do all if no link could be read.
void TakeLinks(const LinksByUuid& links, const Node& recorded, Node& node);

}  // namespace gpuslice::agent
