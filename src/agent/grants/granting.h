#pragma once

#include "agent/grants/claim_grants.h"
#include "placement/fit/place.h"

namespace gpuslice::agent {

struct Decision {
  Placement placement;  // With the cards' UUIDs.
  Grant::Origin origin = Grant::Origin::kAsBooked;
};

// The agent's last word on the pod being admitted: no card is granted past its size, whatever was booked.
//   - A pod that has a grant keeps it.
//   - One that is booked keeps its cards if they are healthy, and have room beside what is granted or was
//     booked before it. Another system's annotations can be written by hand, so they give way to all ours.
//     If it wants a card to itself, no pod that came before it may be there.
//   - One that Volcano placed is otherwise refused.
//   - Any other is placed, or moved, on room that is neither granted nor booked.
// `pods` has the pod.
std::expected<Decision, Refusal> Decide(const Pod& pod, const Node& node, const Pods& pods,
                                        const Grants& grants, const ClaimGrants& claims,
                                        const Policy& policy);

// The same last word on a running pod of `pods`: growth must fit beside all that is granted or booked.
Flaw WhyNoRoomToGrow(const std::string& uid, const Shares& shares, const Node& node, const Pods& pods,
                     const Grants& grants, const ClaimGrants& claims);

// And on a claim that is not among `claims`. Its cards cannot change here, and its pod loses nothing by
// waiting, so it must fit beside all that is granted or that our scheduler has booked.
Flaw WhyNoRoomForClaim(const ClaimGrant& claim, const Node& node, const Pods& pods, const Grants& grants,
                       ClaimGrants claims);
// The part of that which does not depend on other pods.
Flaw WhyCardsAreUnusable(const ClaimGrant& claim, const Node& node);

}  // namespace gpuslice::agent
