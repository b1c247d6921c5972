#include "agent/grants/granting.h"

#include <fmt/format.h>

#include "base/text.h"
#include "model/isolation.h"
#include "placement/fit/growth.h"

namespace gpuslice::agent {
namespace {

// Each includes the one before it.
struct OtherLoads {
  Loads booked_before;
  Loads granted_or_booked_before;
  Loads with_our_bookings;
  Loads with_all_bookings;
};

// None for a pod that holds nothing, or that has no card yet and will be placed in its turn.
std::optional<Allocation> AllocationOf(const Pod& pod, const Node& node, const Grants& grants) {
  const auto grant = grants.find(pod.uid);
  if (!HoldsBooking(pod) || (grant != grants.end() && grant->second.refused)) return std::nullopt;
  const Allocation::State state = grant != grants.end() ? Allocation::State::kGranted : StateOfBound(pod);
  if (state != Allocation::State::kGranted && !Locate(pod, node)) return std::nullopt;
  return Allocate(Owner(AsGranted(pod, grants, node)), state, node);
}

// `uid` may be empty.
OtherLoads LoadsOfOthers(const std::string& uid, const Node& node, const Pods& pods, const Grants& grants,
                         const ClaimGrants& claims) {
  const Loads claimed = LoadsOf(claims, pods, node);
  OtherLoads others{.booked_before = Loads(node.cards.size()),
                    .granted_or_booked_before = claimed,
                    .with_our_bookings = claimed,
                    .with_all_bookings = WithheldOn(node)};
  AddTo(others.with_all_bookings, claimed);
  const auto count = [&](const Pod& other, bool came_before) {
    const std::optional<Allocation> allocation =
        other.uid != uid ? AllocationOf(other, node, grants) : std::nullopt;
    if (!allocation) return;
    const Loads charge = allocation->LoadsOn(node);
    const bool is_ours = allocation->state == Allocation::State::kGranted || other.record;
    if (is_ours && came_before) AddTo(others.booked_before, charge);
    if (allocation->state == Allocation::State::kGranted || (is_ours && came_before))
      AddTo(others.granted_or_booked_before, charge);
    if (is_ours) AddTo(others.with_our_bookings, charge);
    AddTo(others.with_all_bookings, charge);
  };
  for (const auto& [other_uid, seen] : pods)
    count(seen.pod, !uid.empty() && SurelyCameBefore(seen, pods.at(uid)));
  for (const auto& [other_uid, grant] : grants) {
    if (grant.pod && !pods.contains(other_uid)) count(*grant.pod, false);
  }
  return others;
}

// A cordon keeps new pods away, and does not fail one that was booked just before it.
Node Uncordoned(Node node) {
  for (Card& card : node.cards) card.cordoned = false;
  return node;
}

std::unexpected<Refusal> Flawed(Flaw flaw) {
  return std::unexpected(RefusalOf(Refusal::Cause::kFlawedRequest, std::move(flaw)));
}

}  // namespace

std::expected<Decision, Refusal> Decide(const Pod& pod, const Node& node, const Pods& pods,
                                        const Grants& grants, const ClaimGrants& claims,
                                        const Policy& policy) {
  if (!pod.request.flaw.empty()) return Flawed(pod.request.flaw);
  const std::optional<Placement> located = Locate(AsGranted(pod, grants, node), node);
  if (grants.contains(pod.uid)) {
    if (!located) return Flawed(Flaw("its cards changed while it was being admitted", "create it again"));
    return Decision{.placement = *located};
  }

  const OtherLoads others = LoadsOfOthers(pod.uid, node, pods, grants, claims);
  if (located &&
      FitsAsPlaced(pod.request, *located, pod.record || PlacedByVolcano(pod) ? Uncordoned(node) : node,
                   pod.record ? others.granted_or_booked_before : others.with_our_bookings,
                   others.booked_before)) {
    return Decision{.placement = *located};
  }
  if (PlacedByVolcano(pod)) {
    return located ? std::unexpected(RefusalOf(Refusal::Cause::kVolcanosCardFull))
                   : Flawed(Flaw(
                         "Volcano's annotations do not name a card of this node for each of its containers",
                         "create it again"));
  }
  Node in_units_of_booking = node;
  if (located) in_units_of_booking.units = located->units.value_or(node.units);
  SearchBudget budget;
  return Place(pod.request, in_units_of_booking, others.with_all_bookings, policy, budget)
      .transform([&](Fit fit) {
        return Decision{.placement = std::move(fit.placement),
                        .origin = located ? Grant::Origin::kMoved : Grant::Origin::kPlaced};
      });
}

Flaw WhyNoRoomToGrow(const std::string& uid, const Shares& shares, const Node& node, const Pods& pods,
                     const Grants& grants, const ClaimGrants& claims) {
  return WhyNoRoomToResize(AsGranted(pods.at(uid).pod, grants, node), shares, node,
                           LoadsOfOthers(uid, node, pods, grants, claims).with_all_bookings);
}

Flaw WhyCardsAreUnusable(const ClaimGrant& claim, const Node& node) {
  for (const ClaimedCard& result : claim.allocation) {
    const std::optional<std::size_t> card = FindCard(node, result.card);
    if (!card || node.cards[*card].mig.kind == Mig::Kind::kOnDemand) {
      return Flaw(fmt::format("it is allocated {}, which is not a card that gpuslice serves on this node",
                              Printable(Shorten(result.card, 63))),
                  "delete the pod, and check that its claim has deviceClassName: gpuslice.io");
    }
    if (!node.cards[*card].healthy) {
      return Flaw("its card " + result.card + " is out of service",
                  "wait, or delete the pod to have it placed again");
    }
  }
  return {};
}

Flaw WhyNoRoomForClaim(const ClaimGrant& claim, const Node& node, const Pods& pods, const Grants& grants,
                       ClaimGrants claims) {
  if (Flaw flaw = WhyCardsAreUnusable(claim, node); !flaw.empty()) return flaw;
  for (const auto& [uid, seen] : pods) {
    if (const PodClaim* entry = EntryFor(claim.claim, seen.pod);
        entry != nullptr && entry->options.is_isolated)
      return FlawOfIsolatedClaim();
  }
  claims[claim.claim.uid] = claim;
  const Loads after = LoadsOfOthers("", node, pods, grants, claims).with_our_bookings;
  for (const ClaimedCard& result : claim.allocation) {
    const std::size_t position = FindCard(node, result.card).value_or(0);
    const Card& card = node.cards[position];
    if (Holds(card, after[position])) continue;
    claims.erase(claim.claim.uid);
    const Load others = LoadsOfOthers("", node, pods, grants, claims).with_our_bookings[position];
    return Flaw(
        fmt::format("it asks for {} and {}% of the compute of {}, which has {} and {}% left beside {}",
                    ToString(result.share.memory), result.share.compute, card.id,
                    ToString(card.size - others.memory), std::max(100 - others.compute, 0),
                    Counted(static_cast<std::size_t>(others.pods), "other pod")),
        "the pod waits for room there; if its scheduler does not call gpuslice-scheduler, create it again "
        "with one that does");
  }
  return {};
}

}  // namespace gpuslice::agent
