#pragma once

#include "model/node.h"
#include "model/request.h"

// Which containers go on which kinds of card, where MIG is concerned.
namespace gpuslice {

// Whether the container may be placed there at all. CUDA gives a process only one MIG device, so a container
// that asks for several cards gets none.
inline bool Suits(const Card& card, const ContainerRequest& container) {
  if (container.is_isolated) return IsMig(card);
  return card.mig.kind == Mig::Kind::kDevice ? container.cards == 1 : card.mig.kind != Mig::Kind::kOnDemand;
}

// Whether only the profile that it names gives its size, so that its amounts say nothing of the room it
// needs.
inline bool IsSizedByProfile(const ContainerRequest& container) {
  return !container.mig_profile.view().empty() && container.memory == Amount();
}

// What the container has of a card that CardsOf gave, in percent.
inline std::int64_t ComputeOf(const ContainerRequest& container, const Card& card) {
  return card.mig.kind == Mig::Kind::kInstance ? card.mig.compute : container.compute;
}

// For the isolated containers at these positions, which get one instance together: the smallest profile of an
// on-demand card that holds them, or that of a MIG device if it does.
std::optional<MigProfile> ProfileFor(const Request& request, const std::vector<std::size_t>& containers,
                                     const Card& card, Units units);

// Whether LeastQuotaUse says anything of the request on this node: it has cards and, for an isolated request,
// a profile for each container.
bool HasCardsToCount(const Request& request, const Node& node);

inline Flaw FlawOfResizingInstance() {
  return Flaw("it has a MIG instance, whose size cannot change", "create the pod again with other amounts");
}

inline Flaw FlawOfIsolatedClaim() {
  return Flaw("it asks for isolation, which a ResourceClaim cannot give",
              "ask by resources.limits, or remove the annotation and have the claim select a MIG device by "
              "its model");
}

inline Load LoadOf(const MigProfile& profile, int start) {
  return {.memory = profile.size, .compute = profile.compute, .pods = 1, .slices = profile.SlicesAt(start)};
}

}  // namespace gpuslice
