#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <vector>

#include "model/pod.h"

// ResourceClaims, and how their requests become part of a pod's.
namespace gpuslice {

// One way to meet a request: the request itself, or one entry of its prioritized list.
struct ClaimAlternative {
  std::string name;  // As an allocation has it: REQUEST or REQUEST/SUBREQUEST.
  std::size_t cards = 1;
  Amount memory;
  std::int64_t compute = 0;
  std::vector<Selector> selectors;
  // It has a selector or constraint that only kube-scheduler can apply. The cards of one model are alike to
  // it.
  bool is_opaque = false;

  friend bool operator==(const ClaimAlternative&, const ClaimAlternative&) = default;
};

using ClaimRequest = std::vector<ClaimAlternative>;  // The most wanted first.

// One of the results in a claim's allocation.
struct ClaimedCard {
  std::string request;  // As ClaimAlternative::name.
  std::string card;     // Its UUID.
  Share share;

  friend bool operator==(const ClaimedCard&, const ClaimedCard&) = default;
};

struct Claim {
  static constexpr std::size_t kMostVariants = 64;

  std::string uid;
  std::string ns;
  std::string name;
  std::uint64_t revision = 0;
  std::vector<ClaimRequest> requests;  // Those for our cards. Another driver's claim has none.
  Flaw flaw;
  // Whether our scheduler may give it other cards than kube-scheduler did, as far as its spec goes.
  bool is_movable = true;
  std::string node;                       // Empty unless it is allocated on our cards.
  std::vector<ClaimedCard> allocation;    // Of those.
  std::vector<std::string> reserved_for;  // UIDs.
};

// Whether it is for our cards alone, and gpuslice knows all that it asks of them.
bool IsForeseeable(const Claim& claim);

// One entry of a pod's spec.resourceClaims.
struct PodClaim {
  struct User {
    std::size_t slot = 0;
    std::string container;
    std::string request;  // Empty for the whole claim.
  };

  std::string name;
  std::string claim;  // The ResourceClaim's name. Empty until it has been made from its template.
  std::vector<User> users;
  // What the pod's annotations say of each of its requests. For a converted claim, it has the amounts too.
  ContainerRequest options;
  bool is_converted = false;  // The webhook wrote it in place of a container's resources.
};

struct PodClaims {
  std::vector<PodClaim> entries;
  std::string scheduler;  // Read only while the pod is not bound.
};

inline std::span<const PodClaim> ClaimsOf(const Pod& pod) {
  return pod.claims ? std::span(pod.claims->entries) : std::span<const PodClaim>();
}

// Of an entry whose claim is for our cards, in a pod as it was read. `others` are more such entries.
Flaw FlawOfUsers(const PodClaim& entry, const Pod& pod, const std::vector<const PodClaim*>& others);

// Whether each container of the entry names one request of the claim, and none names all of it.
bool NamesSingleRequests(const PodClaim& entry);

// A claim is counted once, for the first of the pods that are bound with it, in this order.
bool ComesFirstForClaim(const Pod& a, const Pod& b);

// By the name of the alternative, and then as CardChoice::by_node.
using AllowedCards = std::map<std::string, std::map<std::string, std::vector<std::string>>>;

// What is known of one claim of a pod.
struct ClaimView {
  const Claim* claim = nullptr;  // Null if it does not exist.
  bool is_counted_elsewhere = false;
  bool is_divided = false;  // That other pod names single requests of it, so the agent delivers them apart.
  const AllowedCards* allowed = nullptr;
};

// The pod as it was read, with the requests of its claims for our cards before its own containers. Each is
// named ENTRY/REQUEST, after its entry in spec.resourceClaims. A bound pod gets what the claims were
// allocated, with those cards in its record. Any other gets what they ask for, and `variant` counts through
// the ways to choose from their prioritized lists, the most wanted first.
Pod JoinClaims(const Pod& pod, absl::FunctionRef<ClaimView(const PodClaim&)> view_of,
               std::size_t variant = 0);

// The same for a pod that does not exist yet. `claims` has what each entry names, by the entry's name.
Pod WithUnallocatedClaims(Pod pod, const std::map<std::string, Claim>& claims);

// The allocation that gives the entry's claim the cards of `placed`. `node` is that pod's.
std::vector<ClaimedCard> AllocationFor(const PodClaim& entry, const Pod& placed, const Node& node);

// What kube-scheduler's allocation shows of the cards that an opaque or immovable claim may have on its node.
void LearnAllowedCards(const Claim& claim, const Node& node, AllowedCards& allowed);

}  // namespace gpuslice
