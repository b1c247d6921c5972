// The part of SchedulerCache that plans our own evictions, for the pods of the backlog.
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {
namespace {

// As kube-scheduler's own preemption does, it compares a sample of a large cluster.
constexpr std::size_t kMostPlansCompared = 200;
constexpr std::size_t kMostBlockedNodesNamed = 20;
// Nodes that were offered longer ago may have been tainted, or filled with other pods, since.
constexpr std::chrono::seconds kOfferLife(10);
// More pods would not all get their evictions before the new offers were old too.
constexpr std::size_t kMostOffersAwaited = 16;

// None once the pod has been told that it is blocked.
NodeSet BlockedNodesToName(const RefusedPod& refused) {
  const NodeSet& blocked = refused.shape->blocked;
  return refused.is_known_blocked ? NodeSet() : blocked - (blocked - refused.offered - refused.candidates);
}

}  // namespace

// A node that is worth a plan. The members give the order in which they are tried.
struct SchedulerCache::Prospect {
  bool is_candidate = false;  // kube-scheduler would have to evict there too.
  std::int32_t lowest_priority = 0;
  std::size_t node = 0;
};

SchedulerCache::PodsToPlan SchedulerCache::PodsToPlanFor(Time now) {
  HandOutRoom(now);
  const std::scoped_lock lock(mutex_);
  PodsToPlan to_plan{.some_are_blocked = backlog_.IsSomeNodeBlocked()};
  for (const RefusedPod& refused : backlog_.Pods()) {
    if (!ledger_.HasPodBelow(refused.shape->priority)) break;
    if (!refused.is_requeued && !refused.is_over_quota && refused.set_aside_until <= now &&
        refused.settled_at != refused.shape->changes)
      to_plan.uids.push_back(refused.uid);
  }
  return to_plan;
}

SchedulerCache::Plan SchedulerCache::PlanEviction(const std::string& uid, Protections protections, Time now) {
  Plan plan;
  std::vector<Prospect> prospects;
  {
    const std::scoped_lock lock(mutex_);
    RefusedPod* refused = backlog_.Find(uid);
    const Pod* pod = PreemptorOf(refused);
    if (pod == nullptr || !IsWorthPlanning(*refused, *pod, now)) return plan;
    prospects = ProspectsOf(*refused);
    if (prospects.empty() && BlockedNodesToName(*refused).IsEmpty()) {
      refused->settled_at = refused->shape->changes;
      reservations_.Drop(uid);  // It has one only if its evictions were interrupted.
      return plan;
    }
    plan.pod = *pod;
  }
  // Another sample each time, so that many pods do not all compare the same few nodes.
  std::ranges::shuffle(prospects, sampler_);
  std::ranges::stable_sort(prospects, {},
                           [](const Prospect& it) { return std::pair(it.is_candidate, it.lowest_priority); });
  std::optional<Vacancies> vacancies;
  std::size_t compared = 0;
  for (const Prospect& prospect : prospects) {
    if (plan.eviction &&
        (compared == kMostPlansCompared || prospect.is_candidate != (&prospect - 1)->is_candidate ||
         prospect.lowest_priority > plan.eviction->severity.highest_priority))
      break;
    const std::scoped_lock lock(mutex_);
    RefusedPod* refused = backlog_.Find(uid);
    if (refused == nullptr || refused->is_requeued) return {};
    auto eviction = PlanOn(prospect.node, plan.pod, protections, vacancies);
    if (!eviction) {
      (eviction.error().empty() ? refused->shape->hopeless : refused->shape->blocked).Add(prospect.node);
    } else if (!WouldStart(*eviction, *refused)) {
      refused->passed_over.Add(prospect.node);
    } else {
      ++compared;
      if (!plan.eviction || eviction->severity < plan.eviction->severity)
        plan.eviction = std::move(*eviction);
    }
  }
  if (!plan.eviction) plan.blockers = BlockersOf(plan.pod, protections, vacancies);
  return plan;
}

bool SchedulerCache::RequeueIfOfferIsOld(const Eviction& eviction, Time now) {
  const std::scoped_lock lock(mutex_);
  RefusedPod* refused = backlog_.Find(eviction.placed.uid);
  if (PreemptorOf(refused) == nullptr || now - refused->since <= kOfferLife) return false;
  Requeue(*refused, eviction.placed);
  // The next pod must not be requeued for the same victims.
  reservations_.Put({.kind = Reservation::Kind::kRequeue,
                     .pod = eviction.placed,
                     .until = now + Reservation::kRequeueLife});
  offers_awaited_.push_back(refused->uid);
  return true;
}

bool SchedulerCache::BeginEviction(const Eviction& eviction, Time now) {
  HandOutRoom(now);
  const std::scoped_lock lock(mutex_);
  RefusedPod* refused = backlog_.Find(eviction.placed.uid);
  const Pod* pod = PreemptorOf(refused);
  const NodeInfo* info = ledger_.FindNodeInfo(eviction.placed.node);
  if (pod == nullptr || info == nullptr || !refused->MayUse(*info)) return false;
  std::vector<std::string> victims(std::from_range, eviction.victims | std::views::transform(&Pod::uid));
  // The plan was made before its dry runs.
  auto placed = PlaceIn(OccupancyOnceGone(*pod, *info, kEvicting, victims), *pod, *info, kEvicting);
  if (placed) ReserveForEviction({.pod = std::move(*placed), .awaited = std::move(victims)}, now);
  return placed.has_value();
}

void SchedulerCache::InterruptEviction(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  if (Reservation* reservation = reservations_.Find(uid)) reservation->is_interrupted = true;
}

void SchedulerCache::SetAside(const std::string& uid, Time until) {
  const std::scoped_lock lock(mutex_);
  if (RefusedPod* refused = backlog_.Find(uid)) refused->set_aside_until = until;
}

void SchedulerCache::NoteBlocked(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  if (RefusedPod* refused = backlog_.Find(uid)) refused->is_known_blocked = true;
}

void SchedulerCache::ProtectionsLoosened() {
  const std::scoped_lock lock(mutex_);
  backlog_.ForgetWhatIsBlocked();
}

// Null unless others may be evicted for the pod now.
const Pod* SchedulerCache::PreemptorOf(RefusedPod* refused) {
  const Pod* pod = refused != nullptr && !refused->is_requeued ? FindWaiting(refused->uid) : nullptr;
  if (pod == nullptr) return nullptr;
  if (!pod->may_preempt) refused->set_aside_until = Time::max();
  const Reservation* own = reservations_.Find(pod->uid);
  if (!pod->may_preempt || (own != nullptr && !own->is_interrupted) || NoteIfOverQuota(*refused, *pod))
    return nullptr;
  return pod;
}

bool SchedulerCache::IsWorthPlanning(const RefusedPod& refused, const Pod& pod, Time now) {
  std::erase_if(offers_awaited_, [&](const std::string& uid) {
    const Reservation* reservation = reservations_.Find(uid);
    return reservation == nullptr || reservation->kind != Reservation::Kind::kRequeue;
  });
  const auto is_ahead = [&](const std::string& uid) {
    return reservations_.Find(uid)->pod.priority >= pod.priority;
  };
  if (now - refused.since > kOfferLife &&
      std::cmp_greater_equal(std::ranges::count_if(offers_awaited_, is_ahead), kMostOffersAwaited))
    return false;
  // A hold never causes an eviction, on its own node or on another.
  return std::ranges::none_of(holds_.Nodes(), [&](const std::string& held) {
    const NodeInfo* info = ledger_.FindNodeInfo(held);
    return info != nullptr && refused.offered.Has(info->number) &&
           MayFit(pod.request, *info->node_class, info->occupancy.booked) &&
           PlaceIn(OccupancyFor(pod, *info, kEvicting), pod, *info, kEvicting);
  });
}

std::vector<SchedulerCache::Prospect> SchedulerCache::ProspectsOf(RefusedPod& refused) {
  PodShape& shape = *refused.shape;
  std::vector<Prospect> prospects;
  for (const NodeSet* nodes : {&refused.offered, &refused.candidates}) {
    for (const std::size_t number :
         (*nodes - shape.hopeless - shape.blocked - refused.passed_over).Numbers()) {
      const NodeInfo* info = ledger_.NodeInfoNumbered(number);
      if (info == nullptr || info->node.cordoned || info->lowest_priority >= shape.priority) {
        shape.hopeless.Add(number);
      } else {
        prospects.push_back({.is_candidate = nodes == &refused.candidates,
                             .lowest_priority = info->lowest_priority,
                             .node = number});
      }
    }
  }
  return prospects;
}

std::expected<Eviction, std::set<Protection>> SchedulerCache::PlanOn(std::size_t node, const Pod& pod,
                                                                     Protections protections,
                                                                     std::optional<Vacancies>& vacancies) {
  const NodeInfo* info = ledger_.NodeInfoNumbered(node);
  if (info == nullptr) return std::unexpected(std::set<Protection>());
  const auto loss = [&](const Pod& victim) {
    return (vacancies ? *vacancies : vacancies.emplace(ledger_)).LossOf(ledger_, victim);
  };
  return gpuslice::PlanEviction(ledger_, *info, pod,
                                reservations_.Against(pod, info->node.name, ledger_, kEvicting.requeues),
                                {.protection = protections, .loss = loss});
}

bool SchedulerCache::WouldStart(const Eviction& eviction, RefusedPod& refused) const {
  const NodeInfo& info = *ledger_.FindNodeInfo(eviction.placed.node);
  if (!eviction.has_host_room && !refused.candidates.Has(info.number)) return false;
  const auto allowance = reservations_.AllowanceFor(eviction.placed, ledger_, kEvicting.requeues);
  if (!allowance || allowance->Exceeded(QuotaUseOf(eviction.placed, info.node)) == nullptr) return true;
  refused.has_met_quota = true;
  return false;
}

// It takes the lock.
std::set<Protection> SchedulerCache::BlockersOf(const Pod& pod, Protections protections,
                                                std::optional<Vacancies>& vacancies) {
  const std::scoped_lock lock(mutex_);
  const RefusedPod* refused = backlog_.Find(pod.uid);
  std::set<Protection> blockers;
  if (refused == nullptr) return blockers;
  for (const std::size_t node :
       BlockedNodesToName(*refused).Numbers() | std::views::take(kMostBlockedNodesNamed)) {
    std::set<Protection> found = PlanOn(node, pod, protections, vacancies).error_or(std::set<Protection>());
    if (found.empty()) refused->shape->blocked.Remove(node);
    blockers.merge(found);
  }
  return blockers;
}

}  // namespace gpuslice::scheduler
