#pragma once

#include <functional>

#include "api/fields/fields.h"

// The resources that a node carries for each spelling.
namespace gpuslice {

inline constexpr int kDefaultSharers = 10;  // HAMi's and Volcano's.

// A resource that is listed to the kubelet as devices, as the spelling's own plugin lists it.
struct DeviceResource {
  std::string name;
  Spelling spelling = Spelling::kGpuslice;
  std::string socket;
  bool gives_cards = true;  // Else its Allocate is answered with nothing.
  std::function<std::int64_t(const Card&)> count;
  // The ID of the card's nth device, which is the node's `serial`th.
  std::function<std::string(const Card&, std::int64_t n, std::size_t serial)> id;

  [[nodiscard]] std::int64_t CountOn(const Node& node) const;
};

// Those of the node's spellings. Ours comes first.
std::vector<DeviceResource> DeviceResourcesOf(const Node& node, int sharers_per_card = kDefaultSharers);

// The resources that are never devices, of the node's spellings.
Counts StatusResourcesOf(const Node& node);

// Makes a node that does not exist, and has cards, serve these spellings and claims.
void ServeAsAnAgentWould(Node& node, const Spellings& spellings);

// Whether it is an amount of memory or compute in some spelling, which our entry has kube-scheduler ignore.
bool IsAmount(std::string_view resource);

// The resource that counts a container's cards, where the spelling has one that can be left out. Else "".
std::string CountResourceOf(Spelling spelling);

// The resource to add so that the kubelet calls Allocate for the container on every node, or "".
// `status_only` has the resources that some node cannot list as devices.
std::string MissingCount(const ContainerRequest& container, const std::set<std::string>& status_only);

// Reads a list of names that an operator typed. Ours is always in it.
Result<Spellings> ParseSpellings(std::string_view list);

}  // namespace gpuslice
