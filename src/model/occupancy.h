#pragma once

#include "model/charge.h"

namespace gpuslice {

// One figure for each of Node::offered, in its order.
using DeviceCounts = absl::InlinedVector<std::int64_t, 4>;

// How full a node is. With its node class, this is all that placement reads, and it lies in one piece of
// memory.
struct Occupancy {
  Loads booked;
  DeviceCounts devices_left;  // Below 0 where pods hold more than the kubelet offers.
  Host allocatable;
  Host free;

  friend bool operator==(const Occupancy&, const Occupancy&) = default;
};

DeviceCounts DevicesOn(const Node& node, const Request& request);

Occupancy EmptyOccupancy(const Node& node);

// Takes what the pod holds out of the room of its node.
void Occupy(Occupancy& occupancy, const Pod& pod, const Node& node);

// Equal rooms have equal digests.
std::size_t DigestOf(const Occupancy& occupancy);

// The node without its name, its addresses, its cards' UUIDs and its CPU and memory. A cluster has few node
// classes, so what follows from one alone is worked out once for many nodes.
Node NodeClassOf(Node node);

}  // namespace gpuslice
