#include "agent/grants/claim_grants.h"

namespace gpuslice::agent {
namespace {

// Without the name of a prioritized list's entry, as a container names it.
std::string RequestOf(const ClaimedCard& result) {
  return result.request.substr(0, result.request.find('/'));
}

void AddTenantsOf(const Pod& pod, const Placement& located, const Node& node, std::vector<Tenant>& tenants) {
  for (const ContainerRequest& container : GrantedRequest(pod, node).containers) {
    if (located.cards.contains(container.name)) tenants.push_back(TenantOf(pod, container, located, node));
  }
}

}  // namespace

Tenant TenantOf(const Pod& pod, const ContainerRequest& container, const Placement& located,
                const Node& node) {
  return {.pod = &pod,
          .folder_uid = pod.uid,
          .folder_name = container.name,
          .request = container,
          .shares = SharesOf(container, located, node)};
}

const PodClaim* EntryFor(const kube::Ref& claim, const Pod& pod) {
  const std::span<const PodClaim> entries = ClaimsOf(pod);
  const auto entry = std::ranges::find(entries, claim.name, &PodClaim::claim);
  return entry != entries.end() && pod.ns == claim.ns && pod.phase != Phase::kFinished ? &*entry : nullptr;
}

std::optional<ClaimUser> FirstUserOf(const kube::Ref& claim, const Pods& pods) {
  std::optional<ClaimUser> first;
  for (const auto& [uid, seen] : pods) {
    const PodClaim* entry = EntryFor(claim, seen.pod);
    if (entry != nullptr && (!first || ComesFirstForClaim(seen.pod, first->pod->pod)))
      first = {.pod = &seen, .entry = entry};
  }
  return first;
}

bool DividesClaim(const PodClaim& entry, const std::vector<ClaimedCard>& allocation) {
  return NamesSingleRequests(entry) && std::ranges::any_of(allocation, [&](const ClaimedCard& it) {
           return RequestOf(it) != RequestOf(allocation.front());
         });
}

std::vector<Tenant> TenantsOf(const ClaimGrant& grant, const ClaimUser& user) {
  std::map<std::string, Tenant> by_request;
  for (const ClaimedCard& result : grant.allocation) {
    const std::string request = grant.is_divided ? RequestOf(result) : "";
    const auto [found, is_new] = by_request.try_emplace(request);
    Tenant& tenant = found->second;
    if (is_new) {
      tenant = {.pod = &user.pod->pod,
                .folder_uid = grant.claim.uid,
                .folder_name = grant.is_divided ? request : "claim",
                .request = user.entry->options,
                .claim_request = request};
      tenant.request.name = user.entry->name + (grant.is_divided ? "/" + request : "");
      tenant.request.claim = InternedText(grant.claim.name);
      tenant.request.compute = 0;
    }
    const Share share = tenant.shares[result.card] += result.share;
    tenant.request.cards = tenant.shares.size();
    tenant.request.memory = {.kind = Amount::Kind::kBytes, .value = share.memory.count()};
    tenant.request.compute = std::max(tenant.request.compute, share.compute);
  }
  return {std::from_range, std::views::values(by_request)};
}

std::vector<Tenant> TenantsOf(const Pods& pods, const Grants& grants, const ClaimGrants& claims,
                              const Node& node) {
  std::vector<Tenant> tenants;
  for (const auto& [uid, seen] : pods) {
    if (const auto located =
            HoldsBooking(seen.pod) ? Locate(AsGranted(seen.pod, grants, node), node) : std::nullopt)
      AddTenantsOf(seen.pod, *located, node, tenants);
  }
  for (const auto& [uid, grant] : claims) {
    if (const std::optional<ClaimUser> user = FirstUserOf(grant.claim, pods))
      tenants.append_range(TenantsOf(grant, *user));
  }
  return tenants;
}

Loads LoadsOf(const ClaimGrants& claims, const Pods& pods, const Node& node) {
  std::map<std::pair<const NodePod*, std::size_t>, Load> by_pod_and_card;
  for (const auto& [uid, grant] : claims) {
    const std::optional<ClaimUser> user = FirstUserOf(grant.claim, pods);
    if (!user) continue;
    for (const ClaimedCard& result : grant.allocation) {
      const std::optional<std::size_t> card = FindCard(node, result.card);
      if (!card) continue;
      Load& load = by_pod_and_card[{user->pod, *card}];
      load = load +
             Load{.memory = result.share.memory, .compute = static_cast<std::int32_t>(result.share.compute)};
      load.pods = 1;
    }
  }
  Loads loads(node.cards.size());
  for (const auto& [key, load] : by_pod_and_card) {
    const auto& [user, card] = key;
    const Pod& pod = user->pod;
    const bool is_exclusive = pod.record ? pod.record->is_exclusive : pod.request.is_exclusive;
    loads[card] = loads[card] + Larger(load, {.memory = is_exclusive ? node.cards[card].size : Bytes()});
  }
  return loads;
}

}  // namespace gpuslice::agent
