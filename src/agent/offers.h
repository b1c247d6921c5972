#pragma once

#include <string>
#include <vector>

#include "agent/device_list.h"
#include "agent/inheritance.h"
#include "dialect/node.h"

namespace gpuslice::agent {

// A resource that is listed to the kubelet as devices, so that the kubelet calls Allocate for it.
// The IDs are tokens: the kubelet picks them with no regard to the booked card, and fails a pod whose IDs are
// later gone. So those that pods hold are always listed, and always healthy.
struct Offer {
  std::string resource;
  std::string socket;  // Its file name.
  bool gives_cards = true;
  DeviceList ids;
};

// A resource whose list would be over the kubelet's 4 MiB, at which the kubelet drops it and shows a capacity
// of 0 with no clear error. Its amount goes in the node's status instead.
struct Oversized {
  // The kubelet takes a resource for devices while a pod holds some, and for five minutes after their plugin
  // has gone. Until then it zeroes the amount, and fails the pods that ask for it.
  enum class Step : std::uint8_t { kListedInPart, kAwaitingKubelet, kInStatus };

  std::string resource;
  std::int64_t amount = 0;
  Step step = Step::kInStatus;
};

struct Offers {
  std::vector<Offer> listed;
  std::vector<Oversized> oversized;
};

// IDs are spelled as the resource's own plugin spells them where that fits, and are short where not.
Offers OffersFor(const Node& node, int sharers_per_card, const Inheritance& inheritance);

Publication PublicationOf(Node node, int sharers_per_card, const std::vector<Oversized>& oversized);

}  // namespace gpuslice::agent
