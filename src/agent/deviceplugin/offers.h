#pragma once

#include <string>
#include <vector>

#include "agent/deviceplugin/messages/device_list.h"
#include "agent/deviceplugin/recovery.h"
#include "api/node.h"

namespace gpuslice::agent {

// A resource that is listed to the kubelet as devices, so that the kubelet calls Allocate for it.
// The IDs are tokens: the kubelet picks them with no regard to the booked card, and fails a pod whose IDs are
// later gone. So those that pods hold are always listed, and always healthy.
struct Offer {
  std::string resource;
  std::string socket;  // Its file name.
  bool gives_cards = true;
  std::string refusal;  // If not empty, why no further container gets its devices.
  DeviceList ids;
};

// A resource with too many units to list as devices, so that its amount goes in the node's status instead.
// Either its list would be over the kubelet's 4 MiB, at which the kubelet drops it and shows a capacity of 0
// with no clear error, or the kubelet would copy too many of its IDs into a pod's status.
struct Oversized {
  // The kubelet takes a resource for devices while a pod holds some, and for five minutes after their plugin
  // has gone. Until then it zeroes the amount, and fails the pods that ask for it.
  enum class Step : std::uint8_t {
    kListedInPart,  // Pods hold some, and new pods get what the list has room for.
    kPaused,  // Pods hold some, and new pods get none. The kubelet needs the plugin to restart containers.
    kAwaitingKubelet,
    kInStatus
  };

  std::string resource;
  std::int64_t amount = 0;
  Step step = Step::kInStatus;

  [[nodiscard]] bool IsListed() const { return step == Step::kListedInPart || step == Step::kPaused; }
};

struct Offers {
  std::vector<Offer> listed;
  std::vector<Oversized> oversized;
};

// The resources of which one pod could hold too many IDs for its status.
std::set<std::string> TooManyForPodStatus(const Node& node);

// IDs are spelled as the resource's own plugin spells them where that fits, and are short where not.
// `ids_go_in_pods` is whether the kubelet copies them into the status of pods.
Offers OffersFor(const Node& node, int sharers_per_card, const Recovery& recovery, bool ids_go_in_pods);

Publication PublicationOf(Node node, int sharers_per_card, const std::vector<Oversized>& oversized);

}  // namespace gpuslice::agent
