// The part of SchedulerCache that is particular to pods with ResourceClaims.
#include "report/pending/scheduler_message.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {

FilterArgs SchedulerCache::WithClaims(FilterArgs args) {
  const std::scoped_lock lock(mutex_);
  args.pod = ChooseVariant(args.pod, args.nodes, kFiltering);
  return args;
}

// The most wanted that fits one of the nodes. Else the pod waits for the least wanted that room would help.
Pod SchedulerCache::ChooseVariant(const Pod& pod, std::span<const std::string_view> nodes,
                                  PromiseScope scope) {
  Pod chosen = ledger_.WithClaims(pod, 0);
  if (chosen.variants == 1 || nodes.empty()) return chosen;
  bool fits = false;
  for (std::size_t variant = 0; variant < chosen.variants && !fits; ++variant) {
    const Pod joined = ledger_.WithClaims(chosen, variant);
    NodeFilter filter = FilterFor(joined, scope);
    BriefOnAllNodes(filter, joined, scope);
    bool could_fit = false;
    ledger_.snapshot().ForEachNodeInfo(nodes, [&](std::size_t /*node*/, const NodeInfo* info) {
      if (info == nullptr || fits) return;
      const std::optional<Refusal> refusal = filter.WhyNot(*info);
      fits = !refusal;
      could_fit = could_fit || fits || NearnessOf(*refusal) >= Nearness::kCrowded;
    });
    if (could_fit) chosen = joined;
  }
  ledger_.SetVariant(chosen.uid, chosen.variant);
  return chosen;
}

// Else kube-scheduler may have passed a node over for what no eviction changes.
bool SchedulerCache::AreOnlyCardsInDoubt(const Pod& pod) const {
  return std::ranges::all_of(ClaimsOf(pod), [&](const PodClaim& entry) {
    const Claim* claim = ledger_.FindClaim(pod.ns, entry.claim);
    return claim != nullptr && IsForeseeable(*claim);
  });
}

std::vector<SchedulerCache::ClaimWaiter> SchedulerCache::ClaimWaitersToReview() {
  const std::scoped_lock lock(mutex_);
  std::vector<ClaimWaiter> waiters;
  for (const Pod* pod : ledger_.UnboundWithClaims()) {
    if (!HasClaimForGpu(*pod) || pod->condition.kind != SchedulingCondition::Kind::kNoNode) continue;
    const RefusedPod* refused = backlog_.Find(pod->uid);
    const bool is_settled = refused != nullptr && !refused->is_requeued;
    const bool may_lack_offers = !(is_settled && refused->has_nodes_full_of_claims) &&
                                 AreOnlyCardsInDoubt(*pod) &&
                                 report::BlamesOnlyClaims(pod->condition.message);
    if (may_lack_offers || (is_settled && pod->variants > 1))
      waiters.push_back({.uid = pod->uid, .node_rules = pod->node_rules, .may_lack_offers = may_lack_offers});
  }
  return waiters;
}

void SchedulerCache::ReviewClaimWaiter(const std::string& uid,
                                       std::optional<std::vector<std::string_view>> nodes, Time now) {
  const std::scoped_lock lock(mutex_);
  const Pod* watched = FindWaiting(uid);
  RefusedPod* known = backlog_.Find(uid);
  const Promise* own = ledger_.FindReservation(uid);
  // Its condition is from before it last passed filter.
  const bool is_on_its_way =
      ledger_.promises().Find(uid, Allocation::State::kHeld) != nullptr ||
      (own != nullptr && (own->terms.purpose == Purpose::kVolume || own->terms.purpose == Purpose::kGang));
  if (watched == nullptr || is_on_its_way || (!nodes && (known == nullptr || own != nullptr))) return;
  FilterArgs args{.nodes = nodes ? *nodes : NamesOf(known->offered)};
  const std::size_t variant_before = watched->variant;
  args.pod = ChooseVariant(Pod(*watched), args.nodes, kFiltering);
  if (args.nodes.empty() || (!nodes && args.pod.variant == variant_before)) return;
  if (const std::optional<Refusal> refusal = WhyGangWaits(args.pod)) {
    RefuseEverywhere(args, *refusal, now);
  } else {
    NodeFilter filter = FilterFor(args.pod, kFiltering);
    const Judged judged = Judge(args, filter);
    const auto has_host_room = [&](std::size_t node) {
      return Covers(ledger_.FindNodeInfo(args.nodes[node])->occupancy.free, args.pod.request.host);
    };
    if (std::ranges::any_of(judged.result.passed, has_host_room) || judged.result.rejections.empty()) {
      if (known != nullptr && !known->is_requeued && args.pod.variant != variant_before)
        Requeue(*known, args.pod);
      return;
    }
    NoteRefusalByAll(args.pod, filter, judged, now);
  }
  backlog_.Find(uid)->has_nodes_full_of_claims = nodes.has_value();
}

std::vector<Pod> SchedulerCache::RefusedPodsWithAllocations(Time now) {
  const std::scoped_lock lock(mutex_);
  std::vector<Pod> pods;
  for (const Pod* pod : ledger_.UnboundWithClaims()) {
    const RefusedPod* refused = backlog_.Find(pod->uid);
    if (refused == nullptr || refused->is_requeued) continue;
    const auto is_stale = [&](const PodClaim& entry) {
      const Claim* claim = ledger_.FindClaim(pod->ns, entry.claim);
      // A reservation may be that of a bind which an earlier leader still has in hand.
      return claim != nullptr && !claim->node.empty() && ledger_.IsClaimUnused(*claim, *pod) &&
             (claim->reserved_for.empty() || now - refused->first_refused > kGatheringLength);
    };
    if (std::ranges::any_of(ClaimsOf(*pod), is_stale)) pods.push_back(*pod);
  }
  return pods;
}

std::vector<std::string_view> SchedulerCache::NamesOf(const NodeSet& nodes) const {
  std::vector<std::string_view> names;
  for (const std::size_t number : nodes.Numbers()) {
    if (const NodeInfo* info = ledger_.snapshot().NodeInfoNumbered(number))
      names.emplace_back(info->node.name);
  }
  return names;
}

}  // namespace gpuslice::scheduler
