#pragma once

#include <set>

#include "agent/nvml.h"
#include "dialect/fields.h"

// What an operator chooses for one node: by the agent's flags, or by annotations on the node, which override
// them. No I/O happens here.
namespace gpuslice::agent {

inline constexpr const char* kExcludeAnnotation = "gpuslice.io/exclude-cards";
inline constexpr const char* kReserveAnnotation = "gpuslice.io/reserve-memory";
inline constexpr const char* kMostPodsAnnotation = "gpuslice.io/max-pods-per-card";

struct NodeChoices {
  std::vector<std::string> excluded;  // UUIDs or indexes.
  Bytes reserve;
  int most_pods = 0;  // 0 for any number.

  friend bool operator==(const NodeChoices&, const NodeChoices&) = default;
};

// The error names the annotation and how to write it.
Result<NodeChoices> Overridden(NodeChoices by_flags, const TextMap& annotations);

Result<std::vector<std::string>> ReadExcluded(std::string_view list);

bool IsExcluded(const Card& card, const NodeChoices& choices);

// The cards found, and those of the node's last record that have gone silent, so that their pods stay known.
// A card that was unhealthy there still is.
std::vector<Card> WithHistory(Discovery found, const TextMap& annotations);

// Sets the node's cards by the choices. An excluded card whose UUID is in `busy` stays, but takes no new pod.
void Apply(const NodeChoices& choices, const std::set<std::string>& busy, Node& node);

}  // namespace gpuslice::agent
