#include "placement/fit/headroom.h"

#include <ranges>

#include "model/isolation.h"

namespace gpuslice {

Headroom HeadroomOf(const NodeInfo& info) {
  Headroom free{.millicores = static_cast<float>(info.occupancy.free.millicores),
                .memory = static_cast<float>(info.occupancy.free.memory.count())};
  for (const auto& [card, load] : std::views::zip(info.node.cards, info.occupancy.booked)) {
    if (!TakesPods(card)) continue;
    const auto bytes = static_cast<float>((card.size - load.memory).count());
    free.card_memory = std::max(free.card_memory, bytes);
    free.card_part = std::max(free.card_part, bytes / std::max(static_cast<float>(card.size.count()), 1.0F));
    free.whole_cards += load.memory == Bytes() ? 1.0F : 0.0F;
  }
  return free;
}

Headroom HeadroomFor(const Request& request) {
  Headroom needs{.millicores = static_cast<float>(request.host.millicores),
                 .memory = static_cast<float>(request.host.memory.count())};
  // NVIDIA's own plugin may serve such a container, on a node that has no cards of ours.
  if (request.containers.empty() || request.containers.front().plain_nvidia) return needs;
  const ContainerRequest& first = request.containers.front();
  if (IsSizedByProfile(first)) return needs;
  if (first.memory.kind == Amount::Kind::kBytes) needs.card_memory = static_cast<float>(first.memory.value);
  needs.card_part = static_cast<float>(LeastPartOf(first.memory));
  if (IsFraction(first.memory) && Resolve(first.memory, GiB(1), {}) == GiB(1))
    needs.whole_cards = static_cast<float>(first.cards);
  return needs;
}

}  // namespace gpuslice
