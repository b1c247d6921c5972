// The part of SchedulerCache that plans our own evictions, for the pods of the backlog.
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {
namespace {

// Nodes that were offered longer ago may have been tainted, or filled with other pods, since.
constexpr std::chrono::seconds kOfferLife(10);
// More pods would not all get their evictions before the new offers were old too.
constexpr std::size_t kMostOffersAwaited = 16;

bool IsHold(const Promise* promise) { return promise->allocation.state == Allocation::State::kHeld; }

// None once the pod has been told that it is blocked.
NodeSet BlockedNodesToName(const RefusedPod& refused) {
  const NodeSet& blocked = refused.shape->blocked;
  return refused.is_known_blocked ? NodeSet() : blocked - (blocked - refused.offered - refused.candidates);
}

}  // namespace

SchedulerCache::PodsToPlan SchedulerCache::PodsToPlanFor(Time now) {
  HandOutRoom(now);
  const std::scoped_lock lock(mutex_);
  PodsToPlan to_plan{.some_are_blocked = backlog_.IsSomeNodeBlocked()};
  for (const RefusedPod& refused : backlog_.Pods()) {
    if (!ledger_.HasIdlePods() && !ledger_.HasPodBelow(refused.shape->priority)) break;
    if (!refused.is_requeued && !refused.is_over_quota && refused.set_aside_until <= now &&
        refused.settled_at != refused.shape->changes)
      to_plan.uids.push_back(refused.uid);
  }
  return to_plan;
}

SchedulerCache::Plan SchedulerCache::PlanEviction(const std::string& uid, Protections protections, Time now) {
  std::optional<PreemptionInput> input = BeginPlanning(uid, now);
  if (!input) return {};
  Pod pod = input->pod;
  // Another sample each time, so that many pods do not all compare the same few nodes.
  std::ranges::shuffle(input->prospects, sampler_);
  PreemptionPlan plan = PlanPreemption(std::move(*input), protections);
  if (!EndPlanning(pod, plan)) return {};
  return {.pod = std::move(pod), .eviction = std::move(plan.eviction), .blockers = std::move(plan.blockers)};
}

std::optional<PreemptionInput> SchedulerCache::BeginPlanning(const std::string& uid, Time now) {
  const std::scoped_lock lock(mutex_);
  RefusedPod* refused = backlog_.Find(uid);
  const Pod* pod = PreemptorOf(refused);
  if (pod == nullptr || !IsWorthPlanning(*refused, *pod, now)) return std::nullopt;
  std::vector<Prospect> prospects = ProspectsOf(*refused);
  std::vector<std::size_t> blocked = BlockedNodesToName(*refused).Numbers();
  if (prospects.empty() && blocked.empty()) {
    refused->settled_at = refused->shape->changes;
    ledger_.DropReservation(uid);  // It has one only if its evictions were interrupted.
    return std::nullopt;
  }
  blocked.resize(std::min(blocked.size(), kMostBlockedNodesNamed));
  PreemptionInput input{.pod = *pod,
                        .cluster = ledger_.snapshot().Fork(),
                        .allowance = ledger_.AllowanceFor(*pod, kEvicting),
                        .prospects = std::move(prospects),
                        .names_blockers = !refused->is_known_blocked,
                        .blocked = std::move(blocked)};
  for (const std::string& node : ledger_.promises().Nodes()) {
    const NodeInfo* info = ledger_.FindNodeInfo(node);
    if (info == nullptr) continue;
    for (const Allocation* reserved : ledger_.PromisesAgainst(*pod, node, kEvicting))
      input.reserved[info->number].push_back(reserved->owner);
  }
  shape_in_planning_ = refused->shape;
  improved_while_planning_ = {};
  return input;
}

// Keeps what the plan has learnt of the nodes that have not improved since. It returns whether the pod still
// waits for the plan.
bool SchedulerCache::EndPlanning(const Pod& pod, const PreemptionPlan& plan) {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<PodShape> shape = std::exchange(shape_in_planning_, nullptr);
  const auto note = [&](NodeSet& set, std::size_t node) {
    if (!improved_while_planning_.Has(node)) set.Add(node);
  };
  for (const std::size_t node : plan.hopeless) note(shape->hopeless, node);
  for (const std::size_t node : plan.blocked) note(shape->blocked, node);
  for (const std::size_t node : plan.unblocked) shape->blocked.Remove(node);

  RefusedPod* refused = backlog_.Find(pod.uid);
  if (refused == nullptr || refused->is_requeued || refused->shape != shape) return false;
  for (const std::size_t node : plan.short_of_host) {
    if (!refused->candidates.Has(node)) note(refused->passed_over, node);
  }
  const std::optional<Allowance> allowance = ledger_.AllowanceFor(pod, kEvicting);
  for (const auto& [node, use] : plan.over_quota) {
    if (!allowance || allowance->Exceeded(use) == nullptr) continue;  // The quota leaves more by now.
    refused->has_met_quota = true;
    note(refused->passed_over, node);
  }
  return true;
}

bool SchedulerCache::RequeueIfOfferIsOld(const Eviction& eviction, Time now) {
  const std::scoped_lock lock(mutex_);
  RefusedPod* refused = backlog_.Find(eviction.placed.uid);
  if (PreemptorOf(refused) == nullptr || now - refused->since <= kOfferLife) return false;
  if (ledger_.FindNode(eviction.placed.node) == nullptr) return false;
  Requeue(*refused, eviction.placed);
  // The next pod must not be requeued for the same victims.
  ledger_.PutPromise(eviction.placed, {.purpose = Purpose::kRequeue, .expires = now + kRequeueLength});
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
  if (placed) ReserveForEviction(std::move(*placed), {.awaited = std::move(victims)}, now);
  return placed.has_value();
}

void SchedulerCache::InterruptEviction(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  if (Promise* reservation = ledger_.FindReservation(uid)) reservation->terms.is_interrupted = true;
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
  const Promise* own = ledger_.FindReservation(pod->uid);
  if (!pod->may_preempt || (own != nullptr && !own->terms.is_interrupted) || NoteIfOverQuota(*refused, *pod))
    return nullptr;
  return pod;
}

bool SchedulerCache::IsWorthPlanning(const RefusedPod& refused, const Pod& pod, Time now) {
  std::erase_if(offers_awaited_, [&](const std::string& uid) {
    const Promise* reservation = ledger_.FindReservation(uid);
    return reservation == nullptr || reservation->terms.purpose != Purpose::kRequeue;
  });
  const auto is_ahead = [&](const std::string& uid) {
    return ledger_.FindReservation(uid)->allocation.owner.priority() >= pod.priority;
  };
  if (now - refused.since > kOfferLife &&
      std::cmp_greater_equal(std::ranges::count_if(offers_awaited_, is_ahead), kMostOffersAwaited))
    return false;
  // A hold never causes an eviction, on its own node or on another.
  return std::ranges::none_of(ledger_.promises().Nodes(), [&](const std::string& held) {
    if (std::ranges::none_of(ledger_.promises().On(held), IsHold)) return false;
    const NodeInfo* info = ledger_.FindNodeInfo(held);
    return info != nullptr && refused.offered.Has(info->number) &&
           MayFit(pod.request, *info->node_class, info->occupancy.booked) &&
           PlaceIn(OccupancyFor(pod, *info, kEvicting), pod, *info, kEvicting);
  });
}

std::vector<Prospect> SchedulerCache::ProspectsOf(RefusedPod& refused) {
  PodShape& shape = *refused.shape;
  std::vector<Prospect> prospects;
  for (const NodeSet* nodes : {&refused.offered, &refused.candidates}) {
    for (const std::size_t number :
         (*nodes - shape.hopeless - shape.blocked - refused.passed_over).Numbers()) {
      const NodeInfo* info = ledger_.snapshot().NodeInfoNumbered(number);
      if (info == nullptr || info->node.cordoned || info->lowest_priority >= shape.priority) {
        shape.hopeless.Add(number);
      } else {
        prospects.push_back({.node = number,
                             .is_candidate = nodes == &refused.candidates,
                             .lowest_priority = info->lowest_priority});
      }
    }
  }
  return prospects;
}

}  // namespace gpuslice::scheduler
