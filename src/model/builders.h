#pragma once

#include <string>
#include <vector>

#include "model/charge.h"

// Nodes and pods for unit tests.
namespace gpuslice::builders {

inline constexpr const char* kDevice = "example.com/device";

// Its cards are named "0", "1" and so on.
inline Node NodeOf(const std::string& name, const std::vector<int>& gibibytes) {
  Node node{.name = name, .has_agent = true, .offered = {{kDevice, 1000}}};
  for (const int size : gibibytes) {
    const int index = static_cast<int>(node.cards.size());
    node.cards.push_back({.id = std::to_string(index), .index = index, .minor = index, .size = GiB(size)});
  }
  return node;
}

inline ContainerRequest Asking(const std::string& name, int gibibytes, Role role = Role::kApp,
                               std::size_t cards = 1) {
  return {.name = name,
          .role = role,
          .cards = cards,
          .memory = {.kind = Amount::Kind::kBytes, .value = GiB(gibibytes).count()},
          .devices = {{kDevice, cards}}};
}

// Its one container is "main", and its UID is its name.
inline Pod PodOf(const std::string& name, int gibibytes) {
  return {.uid = name, .ns = "ns", .name = name, .request = {.containers = {Asking("main", gibibytes)}}};
}

inline Placement OnCard(int card) { return {.cards = {{"main", {std::to_string(card)}}}, .units = Units{}}; }

inline std::vector<int> Gibibytes(const Loads& loads) {
  std::vector<int> sizes;
  sizes.reserve(loads.size());
  for (const Load load : loads) sizes.push_back(static_cast<int>(UnitsToHold(load.memory, MemoryUnit::kGiB)));
  return sizes;
}

}  // namespace gpuslice::builders
