#pragma once

#include <set>

#include "agent/devices/node_config.h"

// Which cards the agent offers, from those that it finds, those that the node's record has, and the
// operator's choices. No I/O happens here.
namespace gpuslice::agent {

// As the last agent left it.
Node RecordedNode(const TextMap& annotations);

// Null unless the record has the card, or remembers that it needs a reset.
const Card* FindRecorded(const Node& recorded, const std::string& uuid);

// Sets the node's cards to those found. One that cannot be offered any more stays, out of service, so that
// its pods stay known. ApplyNodeConfig then decides whether it is needed.
void MergeFoundCards(Discovery found, const Node& recorded, Node& node);

// Sets the node's cards by the choices. An excluded card whose UUID is in `busy` stays, but takes no new pod.
// One that CUDA cannot share is left out, unless it is in `busy`. None stands for pods that are not known.
// The cards in `with_instances` have MIG instances of ours, and count as busy either way.
void ApplyNodeConfig(const NodeConfig& choices, const std::optional<std::set<std::string>>& busy,
                     const std::set<std::string>& with_instances, Node& node);

// For the cards that the node has by now. One that does not answer keeps the links that were recorded, and so
// do all if no link could be read.
void MergeLinks(const LinksByUuid& links, const Node& recorded, Node& node);

}  // namespace gpuslice::agent
