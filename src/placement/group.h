#pragma once

#include <vector>

#include "model/charge.h"

namespace gpuslice {

// Containers that get the same cards: one container, or all of a pod's that must stay together.
struct Group {
  std::vector<std::size_t> containers;  // Ascending positions in the request.
  std::size_t cards = 1;
};

std::vector<Group> GroupsOf(const Request& request);

bool Tolerates(const Request& request, const Group& group, Load others);

}  // namespace gpuslice
