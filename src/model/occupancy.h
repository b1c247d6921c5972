#pragma once

#include "model/allocation.h"

namespace gpuslice {

// How full a node is. With its node class, this is all that placement reads, and it lies in one piece of
// memory.
struct Occupancy {
  Loads booked;
  ExtendedCounts extended_left;  // Below 0 where pods hold more than the kubelet offers.
  Host allocatable;
  Host free;

  friend bool operator==(const Occupancy&, const Occupancy&) = default;
};

Occupancy EmptyOccupancy(const Node& node);

// The allocation is on the same node.
void Occupy(Occupancy& occupancy, const Allocation& allocation);

// Equal occupancies have equal digests.
std::size_t DigestOf(const Occupancy& occupancy);

// The node without its name, its addresses, its cards' UUIDs and its CPU and memory. A cluster has few node
// classes, so what follows from one alone is worked out once for many nodes.
Node NodeClassOf(Node node);

}  // namespace gpuslice
