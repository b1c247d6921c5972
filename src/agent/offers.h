#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "model/node.h"

namespace gpuslice::agent {

// A resource that is listed to the kubelet as devices, so that the kubelet calls Allocate for it.
// The IDs are tokens: the kubelet picks them with no regard to the booked card, and fails a pod whose IDs are
// later gone. So they are the same on every start, and always healthy.
struct Offer {
  std::string resource;
  std::string socket;  // Its file name.
  std::vector<std::string> ids;
};

// Fails, naming a unit that works, if a list would be over the kubelet's 4 MiB: it would drop the list and
// show a capacity of 0 with no clear error.
Result<std::vector<Offer>> OffersFor(const Node& node);

}  // namespace gpuslice::agent
