#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <vector>

#include "model/node.h"
#include "model/pod.h"

// What a pod books on the cards of its node.
namespace gpuslice {

// One entry for each of a node's cards, in the order of Node::cards.
using Loads = absl::InlinedVector<Load, 8>;

// The placement that is believed: our record before another system's, except on that system's own nodes,
// where cards have no UUID. Empty when the pod has neither.
Placement BelievedPlacement(const Pod& pod, const Node& node);

// The pod without the containers that are NVIDIA's own plugin's business on this node. They book nothing.
Pod OurPartOf(Pod pod, const Node& node);

// The believed placement with the cards' own IDs and with its units, if it gives every container as many
// distinct cards of this node as it asks for.
std::optional<Placement> Locate(const Pod& pod, const Node& node);

// The cards of one container, under a placement that Locate or Place returned for this node.
std::vector<Card> CardsOf(const Placement& located, const std::string& container, const Node& node);

inline Bytes ShareOf(const ContainerRequest& container, const Card& card, const Placement& located,
                     const Node& node) {
  if (container.is_isolated && IsMig(card)) return card.size;
  return Resolve(container.memory, card.size, located.units.value_or(node.units));
}

// The same for all its cards, by their IDs.
std::map<std::string, Share> SharesOf(const ContainerRequest& container, const Placement& located,
                                      const Node& node);

// A running pod's request, with the shares that its agent has granted it since.
Request GrantedRequest(const Pod& pod, const Node& node);

// The pod's peak on each card, with a resize that is granted or booked. One that cannot be located could be
// on any card, so it is charged to all. One whose record has changed is charged by its first record as well,
// so that an edit frees nothing.
Loads ChargeOf(const Pod& pod, const Node& node);
Loads ChargeOf(const Request& request, const Placement& placement, const Node& node);

// The pod's peak if all its containers were on one card of this size.
Load WholePodLoad(const Pod& pod, const Node& node, Bytes card_size);

void AddTo(Loads& booked, const Loads& charge);

// What is taken before any pod comes.
Loads WithheldOn(const Node& node);

Bytes MemoryIn(const Loads& loads);

// Whether `load` is within the card's memory, its 100% of compute and its cap on pods.
inline bool Holds(const Card& card, Load load) {
  return load.memory <= card.size && load.compute <= 100 && load.pods <= card.most_pods;
}

inline bool HoldsBoth(const Card& card, Load a, Load b) {
  return Holds(card, a + b) && (a.slices & b.slices) == 0;
}

// A pod that books no compute fits such a card, but would get next to none of its time.
inline bool HasNoComputeLeft(Load booked) { return booked.compute >= 100; }

// Whether a container shares a card on which other pods have booked `others`.
inline bool Tolerates(Sharing sharing, Load others) {
  if (sharing == Sharing::kNone) return others == Load{};
  return sharing == Sharing::kAny || !HasNoComputeLeft(others);
}

// What other pods have on a card.
struct OtherLoad {
  Load all;
  // Those that were placed before the pod. A pod's wish for a card to itself is heeded when it is placed, and
  // says nothing of the pods that are placed after it.
  Load earlier;
};

// Whether a card takes a pod's load. The scheduler and the agent both go by this rule.
inline bool TakesLoad(const Card& card, OtherLoad others, Load load, Sharing sharing) {
  return TakesPods(card) && HoldsBoth(card, others.all, load) && Tolerates(sharing, others.earlier);
}

}  // namespace gpuslice
