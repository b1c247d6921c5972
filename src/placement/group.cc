#include "placement/group.h"

namespace gpuslice {

std::vector<Group> GroupsOf(const Request& request) {
  std::vector<Group> groups;
  Group together;
  for (std::size_t position = 0; position < request.containers.size(); ++position) {
    const ContainerRequest& container = request.containers[position];
    Group& group = container.together ? together : groups.emplace_back();
    group.containers.push_back(position);
    group.cards = container.cards;
  }
  if (!together.containers.empty()) groups.push_back(std::move(together));
  return groups;
}

bool Tolerates(const Request& request, const Group& group, Load others) {
  return std::ranges::all_of(group.containers, [&](std::size_t position) {
    return Tolerates(request.containers[position], others);
  });
}

}  // namespace gpuslice
