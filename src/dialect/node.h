#pragma once

#include "dialect/fields.h"
#include "model/node.h"

// Nodes in every spelling at once.
namespace gpuslice {

// Takes any JSON. A node without our record is read as gpushare's own plugin left it.
Node ReadNode(const Json& node);

// The merge patch for the node's status that makes `current` publish `node`, or none if it does already.
// It sets our record and the resources that are not devices; the kubelet publishes those that are.
std::optional<Json> PublishingPatch(const Json& current, const Node& node);

}  // namespace gpuslice
