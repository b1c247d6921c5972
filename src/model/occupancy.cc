#include "model/occupancy.h"

#include <absl/hash/hash.h>

#include <ranges>

namespace gpuslice {

DeviceCounts DevicesOn(const Node& node, const Request& request) {
  const Counts taken = DevicesOf(request);
  DeviceCounts devices;
  for (const auto& [resource, count] : node.offered) devices.push_back(CountOf(taken, resource));
  return devices;
}

Room EmptyRoom(const Node& node) {
  Room room{.booked = WithheldOn(node), .allocatable = node.allocatable, .free = node.allocatable};
  for (const auto& [resource, count] : node.offered) room.devices_left.push_back(count);
  return room;
}

void Occupy(Room& room, const Pod& pod, const Node& node) {
  room.free = room.free - pod.request.host;
  if (!AsksForGpu(pod)) return;
  AddTo(room.booked, ChargeOf(pod, node));
  const DeviceCounts devices = DevicesOn(node, pod.request);
  for (const auto& [left, taken] : std::views::zip(room.devices_left, devices)) left -= taken;
}

std::size_t DigestOf(const Room& room) {
  std::size_t digest = absl::HashOf(room.free.millicores, room.free.memory.count(), room.devices_left);
  for (const Load load : room.booked) digest = absl::HashOf(digest, load.memory.count(), load.compute);
  return digest;
}

Node MakeOf(Node node) {
  node.name = node.address = node.agent_version = node.agent_address = "";
  node.cordoned = false;
  node.excluded_cards = 0;
  node.left_out.clear();
  node.allocatable = {};
  for (Card& card : node.cards) {
    card.foreign = card.withheld = card.context = {};
    card.fault = card.remedy = card.reset_id = card.cordon_reason = "";
    if (card.id == MinorId(card.minor)) continue;  // That it has no UUID matters to selectors.
    card.id = "";
    card.index = card.minor = 0;
  }
  return node;
}

}  // namespace gpuslice
