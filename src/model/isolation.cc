#include "model/isolation.h"

#include "model/container_group.h"

namespace gpuslice {

std::optional<MigProfile> ProfileFor(const Request& request, const std::vector<std::size_t>& containers,
                                     const Card& card, Units units) {
  const ContainerRequest& first = request.containers[containers.front()];
  const std::string_view named = first.mig_profile.view();
  const bool is_device = card.mig.kind == Mig::Kind::kDevice;
  Load needs = PeakLoad(request, containers, card.size, units, /*is_exclusive=*/false);
  if (IsSizedByProfile(first)) needs = {};
  // A device is a card of its own, so a fraction is of the device, and so is the compute that goes with it.
  if (is_device && IsFraction(first.memory)) needs.compute = 0;
  const auto holds = [&](const MigProfile& profile) {
    return (named.empty() || named == profile.name) && needs.memory <= profile.size &&
           needs.compute <= profile.compute;
  };
  if (is_device) {
    const MigProfile own{.name = card.mig.profile, .size = card.size, .compute = card.mig.compute};
    return holds(own) ? std::optional(own) : std::nullopt;
  }
  const auto smallest = std::ranges::find_if(card.mig.profiles, holds);
  return smallest != card.mig.profiles.end() ? std::optional(*smallest) : std::nullopt;
}

bool HasCardsToCount(const Request& request, const Node& node) {
  if (!IsIsolated(request)) return !node.cards.empty();
  return std::ranges::all_of(GroupsOf(request), [&](const ContainerGroup& group) {
    return std::ranges::any_of(node.cards, [&](const Card& card) {
      return ProfileFor(request, group.containers, card, node.units).has_value();
    });
  });
}

}  // namespace gpuslice
