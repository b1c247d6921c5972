#include "model/container_group.h"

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

bool MayFit(const Request& request, const Node& make, const Loads& booked) {
  return std::ranges::all_of(request.containers, [&](const ContainerRequest& container) {
    if (container.plain_nvidia && !make.spellings.contains(Spelling::kHami)) return true;  // Not our cards.
    const Group alone{.sharing = container.sharing};
    std::size_t cards = 0;
    for (std::size_t card = 0; card < make.cards.size(); ++card) {
      const Load load{.memory = Resolve(container.memory, make.cards[card].size, make.units),
                      .compute = static_cast<std::int32_t>(std::min<std::int64_t>(container.compute, 100)),
                      .pods = 1};
      cards += Admits(make.cards[card], booked[card], alone, load) ? 1 : 0;
    }
    return cards >= container.cards;
  });
}

}  // namespace gpuslice
