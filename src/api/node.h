#pragma once

#include "api/resources.h"

// Nodes in every spelling at once.
namespace gpuslice {

// Takes any JSON. A node without our record, or one that has gone back, is read as gpushare's own plugin left
// it.
Node ReadNode(const Json& node);

// What an agent shows on its Node object. The kubelet adds the resources that are devices.
struct Publication {
  Node node;
  Counts unlisted;  // The amounts of the node's status_only resources, as far as they can be shown yet.
  int sharers_per_card = kDefaultSharers;

  friend bool operator==(const Publication&, const Publication&) = default;
};

// The merge patch for the node's status that makes `current` show `wanted`, or none if it does already.
// It also removes what an earlier agent showed for a spelling that is now off.
std::optional<Json> PublishingPatch(const Json& current, const Publication& wanted);

}  // namespace gpuslice
