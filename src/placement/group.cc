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
    group.sharing = std::max(group.sharing, container.sharing);
  }
  if (!together.containers.empty()) groups.push_back(std::move(together));
  return groups;
}

}  // namespace gpuslice
