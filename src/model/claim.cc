#include "model/claim.h"

#include <fmt/format.h>

#include <ranges>
#include <set>

#include "model/charge.h"

namespace gpuslice {
namespace {

ContainerRequest PartOf(const PodClaim& entry, const Claim& claim, const std::string& request) {
  ContainerRequest part = entry.options;
  part.name = entry.name + "/" + request;
  part.spelling = Spelling::kGpuslice;
  part.claim = InternedText(claim.name);
  return part;
}

// Up to Kubernetes 1.35, kube-scheduler can give one request the same card twice. Each repeat, and each
// result with other amounts than the last, starts a further part.
void AddAllocatedParts(const PodClaim& entry, const ClaimView& view, std::vector<ContainerRequest>& parts,
                       Placement& placement) {
  const ClaimedCard* last = nullptr;
  for (const ClaimedCard& result : view.claim->allocation) {
    if (last == nullptr || last->request != result.request || last->share != result.share ||
        std::ranges::contains(placement.cards[parts.back().name], result.card)) {
      ContainerRequest part = PartOf(entry, *view.claim, result.request);
      if (placement.cards.contains(part.name)) part.name += fmt::format("#{}", parts.size());
      const Share share = view.is_counted_elsewhere ? Share() : result.share;
      part.cards = 0;
      part.memory = {.kind = Amount::Kind::kBytes, .value = share.memory.count()};
      part.compute = share.compute;
      part.is_counted_elsewhere = view.is_counted_elsewhere;
      if (view.is_counted_elsewhere) part.sharing = Sharing::kAny;
      parts.push_back(std::move(part));
    }
    ++parts.back().cards;
    placement.cards[parts.back().name].push_back(result.card);
    last = &result;
  }
}

// For a pod that waits to join the users of a claim.
void AddConfinedParts(const PodClaim& entry, const ClaimView& view, std::vector<ContainerRequest>& parts) {
  Placement placement;
  const std::size_t first = parts.size();
  AddAllocatedParts(entry, view, parts, placement);
  for (ContainerRequest& part : parts | std::views::drop(first)) {
    part.choice = std::make_shared<const CardChoice>(
        CardChoice{.by_node = {{view.claim->node, placement.cards[part.name]}}, .is_confined = true});
  }
}

ContainerRequest AskedPart(const PodClaim& entry, const ClaimView& view, const ClaimAlternative& asked) {
  ContainerRequest part = PartOf(entry, *view.claim, asked.name);
  part.cards = asked.cards;
  part.memory = asked.memory;
  part.compute = asked.compute;
  CardChoice choice{.selectors = asked.selectors};
  if (view.allowed != nullptr && view.allowed->contains(asked.name))
    choice.by_node = view.allowed->at(asked.name);
  if (!choice.selectors.empty() || !choice.by_node.empty())
    part.choice = std::make_shared<const CardChoice>(std::move(choice));
  return part;
}

void AddToRecords(const Placement& claimed, Pod& pod) {
  if (claimed.cards.empty()) return;
  if (!pod.record && !pod.legacy) pod.record = Placement{.is_exclusive = pod.request.is_exclusive};
  const auto with_claims = [&](Placement placement) {
    for (const auto& [name, cards] : claimed.cards) placement.cards[name] = cards;
    return placement;
  };
  pod.record = pod.record.transform(with_claims);
  pod.legacy = pod.legacy.transform(with_claims);
  if (pod.first_record) pod.first_record = std::make_shared<const Placement>(with_claims(*pod.first_record));
}

struct AskedRequest {
  const PodClaim* entry = nullptr;
  ClaimView view;
  const ClaimRequest* request = nullptr;
};

void AddAskedParts(const std::vector<AskedRequest>& asked, std::size_t variant, Pod& joined,
                   std::vector<ContainerRequest>& parts) {
  for (const AskedRequest& it : asked)
    joined.variants = std::min(joined.variants * it.request->size(), Claim::kMostVariants + 1);
  if (joined.variants > Claim::kMostVariants) {
    joined.variants = 1;
    joined.request.flaw = joined.request.flaw.Or(
        Flaw(fmt::format("the prioritized lists of its claims can be combined in over {} ways",
                         Claim::kMostVariants),
             "shorten them"));
  }
  joined.variant = variant < joined.variants ? variant : 0;
  std::size_t stride = joined.variants;
  for (const auto& [entry, view, request] : asked) {
    stride = std::max<std::size_t>(stride / request->size(), 1);
    parts.push_back(AskedPart(*entry, view, (*request)[joined.variant / stride % request->size()]));
  }
}

std::vector<std::string> CardsLike(const std::vector<std::string>& ids, const Node& node) {
  std::vector<std::string> alike;
  for (const Card& card : node.cards) {
    const auto is_like = [&](const Card& other) {
      return other.model == card.model && other.size == card.size && std::ranges::contains(ids, other.id);
    };
    if (std::ranges::any_of(node.cards, is_like)) alike.push_back(card.id);
  }
  return alike;
}

bool TakesAnyCardOfAModel(const Claim& claim) {
  return IsForeseeable(claim) &&
         std::ranges::none_of(claim.requests | std::views::join, [](const ClaimAlternative& it) {
           return std::ranges::any_of(it.selectors, NamesCards);
         });
}

// The kubelet has a claim prepared once, so a later pod gets it as the first one divided it.
Flaw FlawOfSharing(const PodClaim& entry, const ClaimView& view) {
  if (!view.is_divided || entry.users.empty() || NamesSingleRequests(entry)) return {};
  return Flaw(fmt::format("it shares the claim {} with a pod whose containers each name one of its requests",
                          entry.claim),
              "name one request in each container of this pod too");
}

}  // namespace

bool IsForeseeable(const Claim& claim) {
  return claim.is_movable && !claim.requests.empty() &&
         std::ranges::none_of(claim.requests | std::views::join, &ClaimAlternative::is_opaque);
}

// Two deliveries to one container would overwrite each other's variables and mounts.
Flaw FlawOfUsers(const PodClaim& entry, const Pod& pod, const std::vector<const PodClaim*>& others) {
  for (const PodClaim::User& user : entry.users) {
    if (std::ranges::contains(pod.request.containers, user.slot, &ContainerRequest::slot)) {
      return Flaw(fmt::format("container {} asks for a GPU both in its resources.limits and by the claim {}",
                              user.container, entry.name),
                  "keep one");
    }
    for (const PodClaim* other : others) {
      if (other->claim == entry.claim && !entry.claim.empty()) continue;
      if (!std::ranges::contains(other->users, user.slot, &PodClaim::User::slot)) continue;
      return Flaw(fmt::format("container {} has two claims for gpuslice's cards, {} and {}", user.container,
                              other->name, entry.name),
                  "put their requests into one claim");
    }
  }
  return {};
}

bool NamesSingleRequests(const PodClaim& entry) {
  std::set<std::size_t> slots;
  return !entry.users.empty() && std::ranges::all_of(entry.users, [&](const PodClaim::User& user) {
    return !user.request.empty() && slots.insert(user.slot).second;
  });
}

bool ComesFirstForClaim(const Pod& a, const Pod& b) {
  return std::tie(a.is_ending, a.created, a.uid) < std::tie(b.is_ending, b.created, b.uid);
}

Pod JoinClaims(const Pod& pod, absl::FunctionRef<ClaimView(const PodClaim&)> view_of, std::size_t variant) {
  if (!pod.claims) return pod;
  const std::shared_ptr<const Pod> read = pod.as_read ? pod.as_read : std::make_shared<const Pod>(pod);
  Pod joined = *read;
  joined.as_read = read;
  std::vector<ContainerRequest> parts;
  std::vector<AskedRequest> asked;
  Placement claimed;
  std::set<const Claim*> seen;
  std::vector<const PodClaim*> earlier;
  for (const PodClaim& entry : ClaimsOf(*read)) {
    const ClaimView view = view_of(entry);
    joined.awaits_claim = joined.awaits_claim || view.claim == nullptr;
    if (view.claim == nullptr || view.claim->requests.empty() || !seen.insert(view.claim).second) continue;
    if (!read->node.empty()) {
      if (view.claim->node == read->node) AddAllocatedParts(entry, view, parts, claimed);
      if (joined.restraint == Restraint::kNone && !TakesAnyCardOfAModel(*view.claim))
        joined.restraint = Restraint::kClaim;
      continue;
    }
    joined.request.flaw = joined.request.flaw.Or(view.claim->flaw)
                              .Or(FlawOfUsers(entry, *read, earlier))
                              .Or(FlawOfSharing(entry, view));
    earlier.push_back(&entry);
    if (view.is_counted_elsewhere && !view.claim->allocation.empty()) {
      AddConfinedParts(entry, view, parts);
      continue;
    }
    for (const ClaimRequest& request : view.claim->requests)
      asked.push_back({.entry = &entry, .view = view, .request = &request});
  }
  AddAskedParts(asked, variant, joined, parts);
  // A claim lasts as long as its pod, so no init container reuses its room.
  joined.request.containers.insert_range(joined.request.containers.begin(), std::move(parts));
  AddToRecords(claimed, joined);
  return joined;
}

Pod WithUnallocatedClaims(Pod pod, const std::map<std::string, Claim>& claims) {
  const std::string node = std::exchange(pod.node, "");
  Pod joined = JoinClaims(pod, [&](const PodClaim& entry) {
    return ClaimView{.claim = claims.contains(entry.name) ? &claims.at(entry.name) : nullptr};
  });
  joined.node = node;
  return joined;
}

std::vector<ClaimedCard> AllocationFor(const PodClaim& entry, const Pod& placed, const Node& node) {
  const Placement placement = BelievedPlacement(placed, node);
  std::vector<ClaimedCard> allocation;
  for (const ContainerRequest& part : placed.request.containers) {
    if (part.claim.view() != entry.claim || !part.name.starts_with(entry.name + "/")) continue;
    for (const Card& card : CardsOf(placement, part.name, node)) {
      allocation.push_back(
          {.request = part.name.substr(entry.name.size() + 1),
           .card = card.id,
           .share = {.memory = ShareOf(part, card, placement, node), .compute = part.compute}});
    }
  }
  return allocation;
}

void LearnAllowedCards(const Claim& claim, const Node& node, AllowedCards& allowed) {
  for (const ClaimAlternative& alternative : claim.requests | std::views::join) {
    if (claim.is_movable && !alternative.is_opaque) continue;
    std::vector<std::string> ids =
        claim.is_movable ? allowed[alternative.name][node.name] : std::vector<std::string>();
    for (const ClaimedCard& result : claim.allocation) {
      if (result.request == alternative.name) ids.push_back(result.card);
    }
    if (claim.is_movable) ids = CardsLike(ids, node);
    allowed[alternative.name][node.name] = std::move(ids);
  }
}

}  // namespace gpuslice
