// The part of SchedulerCache that plans our own evictions, for the pods of the backlog.
#include "scheduler/cache/cache.h"
#include "scheduler/cache/replan_interval.h"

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
  FindNodesWithBorrowedPods();
  const std::scoped_lock lock(mutex_);
  PodsToPlan to_plan{.some_are_blocked = backlog_.IsSomeNodeBlocked()};
  const bool has_borrowers = !with_borrowed_pods_.IsEmpty();
  for (const RefusedPod& refused : backlog_.Pods()) {
    if (!has_borrowers && !ledger_.HasIdlePods() && !ledger_.HasPodBelow(refused.shape->priority)) break;
    if (refused.is_requeued || refused.WaitsForGang() || refused.set_aside_until > now) continue;
    const bool weighs_quotas = WeighsQuotas(refused, has_borrowers);
    to_plan.some_are_blocked = to_plan.some_are_blocked || (weighs_quotas && refused.is_known_blocked);
    if (weighs_quotas ? refused.planned_for != ledger_.changes() && now >= refused.replan_at
                      : refused.settled_at != refused.shape->changes)
      to_plan.uids.push_back(refused.uid);
  }
  return to_plan;
}

void SchedulerCache::FindNodesWithBorrowedPods() {
  std::unique_lock lock(mutex_);
  if (backlog_.IsEmpty() || std::exchange(borrowed_pods_as_of_, ledger_.changes()) == ledger_.changes())
    return;
  with_borrowed_pods_ = {};
  if (!ledger_.HasBorrowers()) return;
  const Snapshot cluster = ledger_.snapshot().Fork();
  lock.unlock();
  for (const std::size_t number : NodesWithBorrowedPods(cluster)) with_borrowed_pods_.Add(number);
}

bool SchedulerCache::WeighsQuotas(const RefusedPod& refused, bool has_borrowers) const {
  if (!ledger_.snapshot().quotas().contains(refused.ns)) return false;
  return has_borrowers || refused.is_over_quota || refused.has_met_quota ||
         ledger_.snapshot().Lends(refused.ns);
}

SchedulerCache::Plan SchedulerCache::PlanEviction(const std::string& uid, ProtectionOf protection_of,
                                                  Time now) {
  std::optional<PreemptionInput> input = BeginPlanning(uid, now);
  if (!input) return {};
  Pod pod = input->pod;
  // Another sample each time, so that many pods do not all compare the same few nodes.
  std::ranges::shuffle(input->prospects, sampler_);
  PreemptionPlan plan = PlanPreemption(std::move(*input), protection_of);
  if (!EndPlanning(pod, plan, now)) return {};
  return {.pod = std::move(pod), .eviction = std::move(plan.eviction), .blockers = std::move(plan.blockers)};
}

std::optional<PreemptionInput> SchedulerCache::BeginPlanning(const std::string& uid, Time now) {
  const std::scoped_lock lock(mutex_);
  RefusedPod* refused = backlog_.Find(uid);
  const Pod* pod = PreemptorOf(refused);
  if (pod == nullptr || !IsWorthPlanning(*refused, *pod, now)) return std::nullopt;
  const bool weighs_quotas = WeighsQuotas(*refused, !with_borrowed_pods_.IsEmpty());
  if (weighs_quotas && now < refused->replan_at) return std::nullopt;
  planning_began_ = Clock::now();
  // Pods of its own may go for its quota wherever they run, so even a node with no victim may do.
  const bool lacks_quota = weighs_quotas && (refused->is_over_quota || refused->has_met_quota);
  const NodeSet for_reclaims = weighs_quotas ? with_borrowed_pods_ : NodeSet();
  std::vector<Prospect> prospects = ProspectsOf(*refused, lacks_quota ? EveryNode() : for_reclaims);
  std::vector<std::size_t> blocked = (lacks_quota ? NodeSet() : BlockedNodesToName(*refused)).Numbers();
  if (prospects.empty() && blocked.empty()) {
    refused->settled_at = refused->shape->changes;
    if (weighs_quotas) PutOffPlanning(*refused, now);
    ledger_.DropPromise(uid, Purpose::kEviction);  // It has one only if its evictions were interrupted.
    return std::nullopt;
  }
  blocked.resize(std::min(blocked.size(), kMostBlockedNodesNamed));
  // A pod that would borrow may evict fewer pods than others of its shape.
  shape_in_planning_ = lacks_quota || ledger_.WouldBorrow(*pod) ? nullptr : refused->shape;
  planning_weighs_quotas_ = weighs_quotas;
  improved_while_planning_ = {};
  return PreemptionInput{{.pod = *pod,
                          .reserved = ReservationsAgainst(*pod),
                          .allowance = ledger_.AllowanceFor(*pod, kEvicting),
                          .prospects = std::move(prospects),
                          .names_blockers = !refused->is_known_blocked,
                          .blocked = std::move(blocked)},
                         ledger_.snapshot().Fork(),
                         weighs_quotas,
                         weighs_quotas ? EvictedPods() : std::set<std::string>()};
}

// Not those of the pod's own gang.
std::map<std::size_t, std::vector<Owner>> SchedulerCache::ReservationsAgainst(const Pod& pod) const {
  std::map<std::size_t, std::vector<Owner>> by_node;
  for (const std::string& node : ledger_.promises().Nodes()) {
    const NodeInfo* info = ledger_.FindNodeInfo(node);
    if (info == nullptr) continue;
    for (const Allocation* reserved : ledger_.PromisesAgainst(pod, node, kEvicting)) {
      const Pod& other = reserved->owner.pod();
      const bool is_its_own = pod.member && other.member && other.member->gang == pod.member->gang &&
                              RoomKeptFor(other.uid) != nullptr;
      if (!is_its_own) by_node[info->number].push_back(reserved->owner);
    }
  }
  return by_node;
}

std::set<std::string> SchedulerCache::EvictedPods() const {
  std::set<std::string> uids;
  for (const std::string& node : ledger_.promises().Nodes()) {
    for (const Promise* promise : ledger_.promises().On(node)) {
      if (!promise->terms.is_interrupted && !promise->terms.is_nominated &&
          promise->terms.purpose != Purpose::kMove)
        uids.insert_range(promise->terms.awaited);
    }
  }
  for (const auto& [name, start] : gang_starts_) uids.insert_range(start.awaited);
  return uids;
}

std::vector<std::size_t> SchedulerCache::NodesOfferedFor(const RefusedPod& refused) const {
  return (refused.has_unknown_node ? EveryNode() : refused.offered).Numbers();
}

NodeSet SchedulerCache::EveryNode() const {
  NodeSet all;
  all.AddAllBelow(ledger_.snapshot().NumbersInUse());
  return all;
}

// Until the ledger has changed, and some time has passed.
void SchedulerCache::PutOffPlanning(RefusedPod& refused, Time now) const {
  refused.planned_for = borrowed_pods_as_of_;
  refused.replan_at = now + ReplanInterval(planning_began_, backlog_.Size(), kLongestWaitForEvictionPlan);
}

// The same holds for the namespace's other pods that are like it.
void SchedulerCache::NoteFailedPlan(RefusedPod& refused, const Pod& pod, Time now) {
  PutOffPlanning(refused, now);
  for (RefusedPod& other : backlog_.Pods()) {
    if (other.shape != refused.shape || other.ns != refused.ns || other.offered != refused.offered ||
        other.candidates != refused.candidates)
      continue;
    const Pod* its = ledger_.FindPod(other.uid);
    if (its == nullptr || its->request.host != pod.request.host || its->priority_class != pod.priority_class)
      continue;
    other.planned_for = refused.planned_for;
    other.replan_at = refused.replan_at;
  }
  ledger_.DropPromise(pod.uid, Purpose::kEviction);
}

// Keeps what the plan has learnt of the nodes that have not improved since. It returns whether the pod still
// waits for the plan.
bool SchedulerCache::EndPlanning(const Pod& pod, const PreemptionPlan& plan, Time now) {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<PodShape> shape = std::exchange(shape_in_planning_, nullptr);
  RefusedPod* refused = backlog_.Find(pod.uid);
  const bool still_waits = refused != nullptr && !refused->is_requeued;
  // Blockers may be gone by the next plan, which comes at once if the budgets have changed.
  if (planning_weighs_quotas_ && still_waits && !plan.eviction && plan.blockers.empty())
    NoteFailedPlan(*refused, pod, now);
  if (!shape) return still_waits;
  const auto note = [&](NodeSet& set, std::size_t node) {
    if (!improved_while_planning_.Has(node)) set.Add(node);
  };
  for (const std::size_t node : plan.hopeless) note(shape->hopeless, node);
  for (const std::size_t node : plan.blocked) note(shape->blocked, node);
  for (const std::size_t node : plan.unblocked) shape->blocked.Remove(node);

  if (!still_waits || refused->shape != shape) return false;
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
  std::vector<std::string> victims(
      std::from_range,
      eviction.victims | std::views::transform([](const Victim& it) { return it.owner.uid(); }));
  victims.append_range(eviction.leaving);
  // The plan was made before its dry runs.
  auto placed = PlaceOnceGone(*pod, *info, kEvicting, victims);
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
  if (!pod->may_preempt || refused->WaitsForGang() ||
      (own != nullptr && !own->terms.is_interrupted && own->terms.purpose != Purpose::kWait))
    return nullptr;
  NoteIfOverQuota(*refused, *pod);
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

// What is known of the pod's shape rules nodes out, except for those in `in_any_case`.
std::vector<Prospect> SchedulerCache::ProspectsOf(RefusedPod& refused, const NodeSet& in_any_case) {
  PodShape& shape = *refused.shape;
  std::vector<Prospect> prospects;
  for (const NodeSet* nodes : {&refused.offered, &refused.candidates}) {
    const NodeSet others = *nodes - in_any_case;
    for (const std::size_t number : (*nodes - others).Numbers()) {
      const NodeInfo* info = ledger_.snapshot().NodeInfoNumbered(number);
      if (info != nullptr && !info->node.cordoned)
        prospects.push_back({.node = number, .is_candidate = nodes == &refused.candidates});
    }
    for (const std::size_t number :
         (others - shape.hopeless - shape.blocked - refused.passed_over).Numbers()) {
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
