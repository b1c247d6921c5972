#include "model/container_group.h"

#include <ranges>

namespace gpuslice {
namespace {

bool HasRoomOnMigCard(const Node& node_class, const Loads& booked) {
  return std::ranges::any_of(std::views::zip(node_class.cards, booked), [](const auto& it) {
    const auto& [card, load] = it;
    return IsMig(card) && TakesPods(card) && load.memory < card.size;
  });
}

}  // namespace

std::vector<ContainerGroup> GroupsOf(const Request& request) {
  std::vector<ContainerGroup> groups;
  ContainerGroup together;
  for (std::size_t position = 0; position < request.containers.size(); ++position) {
    const ContainerRequest& container = request.containers[position];
    ContainerGroup& group = container.together ? together : groups.emplace_back();
    group.containers.push_back(position);
    group.cards = container.cards;
    group.sharing = std::max(group.sharing, container.sharing);
  }
  if (!together.containers.empty()) groups.push_back(std::move(together));
  return groups;
}

bool MayFit(const Request& request, const Node& node_class, const Loads& booked) {
  return std::ranges::all_of(request.containers, [&](const ContainerRequest& container) {
    if (container.plain_nvidia && !node_class.spellings.contains(Spelling::kHami))
      return true;  // Not our cards.
    if (container.is_isolated) return HasRoomOnMigCard(node_class, booked);
    const ContainerGroup alone{.sharing = container.sharing};
    std::size_t cards = 0;
    for (std::size_t card = 0; card < node_class.cards.size(); ++card) {
      const Load load{.memory = Resolve(container.memory, node_class.cards[card].size, node_class.units),
                      .compute = static_cast<std::int32_t>(std::min<std::int64_t>(container.compute, 100)),
                      .pods = 1};
      cards += Admits(node_class.cards[card], booked[card], alone, load) ? 1 : 0;
    }
    return cards >= container.cards;
  });
}

}  // namespace gpuslice
