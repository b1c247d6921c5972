// The part of SchedulerCache that hands room to the refused pods as it appears.
#include "model/quoted.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {
namespace {

// kube-scheduler has written a refusal into the pod's status by then.
constexpr std::chrono::seconds kTimeToNoteRefusal(2);

constexpr int kMostKeepersAskedPerNode = 16;

// Whether kube-scheduler has since refused the pod without asking us, as it does once the nodes are tainted.
bool IsRefusedByOtherRules(const RefusedPod& refused, const Pod& pod, Time now) {
  return refused.candidates.IsEmpty() && now - refused.since > kTimeToNoteRefusal &&
         !pod.condition.message.empty() && !pod.condition.message.contains(Describe(refused.nearest)) &&
         !pod.condition.message.contains(kCannotAllocateWords);
}

// Whether pods that it cannot evict leave it too little CPU or memory. kube-scheduler then refuses the pod
// without asking us.
bool HasLostItsHost(const Pod& pod, const NodeInfo& info, const std::vector<std::string>& awaited) {
  if (Covers(info.occupancy.free, pod.request.host)) return false;
  Host free = info.occupancy.allocatable;
  for (const Allocation& other : info.allocations) {
    if (!other.owner.pod().is_ending && other.PriorityAsVictim() >= pod.priority &&
        !std::ranges::contains(awaited, other.owner.uid()))
      free = free - other.host();
  }
  return !Covers(free, pod.request.host);
}

// The UIDs of the pods for which others are evicted from this node, or its room is kept.
std::vector<std::string> ClaimantsOf(const std::string& node, const Ledger& ledger, Backlog& backlog) {
  std::vector<std::string> uids;
  for (const Promise* promise : ledger.promises().On(node)) {
    const Owner& owner = promise->allocation.owner;
    if (promise->terms.purpose == Promise::Purpose::kEviction ||
        promise->terms.purpose == Promise::Purpose::kWait)
      uids.push_back(owner.uid());
    if (promise->terms.purpose != Promise::Purpose::kMove) continue;
    for (const RefusedPod& refused : backlog.Pods()) {
      const Pod* pod = refused.ns == owner.ns() ? ledger.FindPod(refused.uid) : nullptr;
      if (pod != nullptr && pod->lineage == owner.pod().lineage) uids.push_back(refused.uid);
    }
  }
  return uids;
}

// Once the node has improved.
void Reconsider(RefusedPod& refused, const NodeInfo& info) {
  refused.passed_over.Remove(info.number);
  // It was set aside for good because it may not preempt others. Idle pods are another matter.
  if (refused.set_aside_until == Time::max() && !info.node.idle_pods.empty()) refused.set_aside_until = {};
}

}  // namespace

std::vector<kube::Ref> SchedulerCache::TakePodsToRequeue(Time now) {
  std::vector<std::string> reserved;
  if (const std::scoped_lock lock(mutex_); now >= next_sweep_) {
    next_sweep_ = now + std::chrono::seconds(1);
    backlog_.Sweep(ledger_, now);
    std::erase_if(passed_with_volumes_,
                  [&](const auto& entry) { return now > entry.second + kVolumeLength; });
    reserved = ledger_.promises().ReservedUids();
  }
  for (const std::string& uid : reserved) {
    const std::scoped_lock lock(mutex_);
    if (Promise* reservation = ledger_.FindReservation(uid)) Review(*reservation, now);
  }
  HandOutRoom(now);
  const std::scoped_lock lock(mutex_);
  return std::exchange(to_requeue_, {});
}

void SchedulerCache::NoteWhoWaitsAtStart() {
  const std::scoped_lock lock(mutex_);
  if (waiting_at_start_) return;
  std::set<std::string>& uids = waiting_at_start_.emplace();
  std::vector<const Pod*> pods = ledger_.Waiting();
  pods.append_range(ledger_.UnboundWithClaims());  // Their claims may not have been listed yet.
  for (const Pod* pod : pods) {
    if (pod->condition.kind != SchedulingCondition::Kind::kGated) uids.insert(pod->uid);
  }
}

std::vector<SchedulerCache::Inherited> SchedulerCache::PodsRefusedElsewhere() {
  std::vector<std::pair<std::int64_t, Inherited>> ranked;
  {
    const std::scoped_lock lock(mutex_);
    for (const Pod* pod : ledger_.Waiting()) {
      const bool has_no_node = pod->condition.kind == SchedulingCondition::Kind::kNoNode;
      if (backlog_.Find(pod->uid) == nullptr &&
          (has_no_node || (waiting_at_start_ && waiting_at_start_->contains(pod->uid)))) {
        ranked.emplace_back(-std::int64_t{pod->priority},
                            Inherited{.pod = kube::RefTo(*pod), .has_no_node = has_no_node});
      }
    }
  }
  std::ranges::sort(ranked, {},
                    [](const auto& entry) { return std::tie(entry.first, entry.second.pod.uid); });
  return {std::from_range, std::views::values(ranked)};
}

bool SchedulerCache::IsRefused(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  const RefusedPod* refused = backlog_.Find(uid);
  return refused != nullptr && !refused->is_requeued;
}

RefusedPod& SchedulerCache::NoteRefusal(const Pod& asked, const QuotaUse& least_use, Time now) {
  const Pod* watched = ledger_.FindPod(asked.uid);
  const Pod& pod = watched != nullptr && AsksForGpu(*watched) ? *watched : asked;
  ledger_.DropPromise(pod.uid, Purpose::kRequeue);
  RefusedPod& refused = backlog_.Put(pod, now);
  refused.since = now;
  refused.least_use = least_use;
  refused.is_requeued = refused.has_nodes_full_of_claims = false;
  refused.passed_over = {};
  refused.settled_at = refused.planned_for = 0;
  refused.replan_at = {};
  NoteIfOverQuota(refused, pod);
  return refused;
}

bool SchedulerCache::NoteIfOverQuota(RefusedPod& refused, const Pod& pod) {
  const std::optional<Allowance> allowance = ledger_.AllowanceFor(pod, kRequeuing);
  refused.is_over_quota = allowance && allowance->Exceeded(refused.least_use) != nullptr;
  refused.has_met_quota = refused.has_met_quota || refused.is_over_quota;
  return refused.is_over_quota;
}

void SchedulerCache::HandOutRoom(Time now) {
  std::size_t nodes = 0;
  std::vector<std::string> due;
  {
    const std::scoped_lock lock(mutex_);
    CatchUp(now);
    CollectImprovements();
    nodes = improved_nodes_.size();
    due = std::exchange(due_for_scan_, {});
  }
  for (; nodes > 0; --nodes) {
    const std::scoped_lock lock(mutex_);
    if (!HandOutOneNode(now)) break;
  }
  for (const std::string& uid : due) {
    const std::scoped_lock lock(mutex_);
    if (RefusedPod* refused = backlog_.Find(uid); refused != nullptr && refused->is_due_for_scan)
      Scan(*refused, now);
  }
}

void SchedulerCache::CollectImprovements() {
  improved_nodes_.merge(ledger_.TakeImprovedNodes());
  const std::set<std::string> namespaces = ledger_.TakeImprovedNamespaces();
  if (namespaces.empty()) return;
  absl::flat_hash_map<std::string, std::optional<Allowance>> allowances;
  for (const std::string& ns : namespaces) allowances[ns] = ledger_.AllowanceIn(ns);
  for (RefusedPod& refused : backlog_.Pods()) {
    const auto found = refused.has_met_quota ? allowances.find(refused.ns) : allowances.end();
    if (found == allowances.end()) continue;
    // A limit with a scope may not have this pod, which the scan finds out.
    const Allowance::Entry* exceeded = found->second ? found->second->Exceeded(refused.least_use) : nullptr;
    if (refused.WaitsForGang() || (exceeded != nullptr && exceeded->limit.scope.empty())) continue;
    refused.is_over_quota = false;
    refused.passed_over = {};
    refused.settled_at = 0;
    if (!std::exchange(refused.is_due_for_scan, true)) due_for_scan_.push_back(refused.uid);
  }
}

// Returns false if no node is left.
bool SchedulerCache::HandOutOneNode(Time now) {
  if (improved_nodes_.empty()) return false;
  const NodeInfo* info = ledger_.FindNodeInfo(improved_nodes_.extract(improved_nodes_.begin()).value());
  if (info == nullptr) return true;
  backlog_.ForgetPlansOn(info->number);
  improved_while_planning_.Add(info->number);
  for (const std::string& uid : ClaimantsOf(info->node.name, ledger_, backlog_)) {
    if (RefusedPod* refused = backlog_.Find(uid); refused != nullptr && !refused->is_requeued)
      Offer(*refused, *info, now);
  }
  // The room that any pod of one priority has. Most pods are ruled out on it, with no NodeFilter.
  std::optional<Pod> anyone;
  Occupancy occupancy;
  std::map<std::string, std::deque<RefusedPod*>> borrowers;
  int keepers_asked = 0;
  for (RefusedPod& refused : backlog_.Pods()) {
    Reconsider(refused, *info);
    if (refused.is_requeued || refused.is_over_quota || !refused.MayUse(*info)) continue;
    if (!anyone || anyone->priority != refused.shape->priority) {
      anyone = Pod{.priority = refused.shape->priority};
      occupancy = OccupancyFor(*anyone, *info, kRequeuing);
    }
    const bool may_fit =
        !refused.WaitsForGang() && MayFit(refused.shape->request, *info->node_class, occupancy.booked);
    if (may_fit && WouldBorrow(refused)) {
      borrowers[refused.ns].push_back(&refused);
    } else if (may_fit && Offer(refused, *info, now)) {
      anyone.reset();
    } else if (keepers_asked < kMostKeepersAskedPerNode && MayKeepRoom(refused, now)) {
      ++keepers_asked;
      if (KeepIfNearer(refused, *info, now)) anyone.reset();
    }
  }
  OfferToBorrowers(std::move(borrowers), *info, now);
  return true;
}

bool SchedulerCache::WouldBorrow(const RefusedPod& refused) const {
  const Pod* pod = ledger_.snapshot().Lends(refused.ns) ? ledger_.FindPod(refused.uid) : nullptr;
  return pod != nullptr && ledger_.WouldBorrow(*pod);
}

// Each time to the namespace that would have borrowed the smallest part of its quota.
void SchedulerCache::OfferToBorrowers(std::map<std::string, std::deque<RefusedPod*>> by_namespace,
                                      const NodeInfo& info, Time now) {
  std::multimap<double, std::deque<RefusedPod*>> by_ratio;
  const auto enqueue = [&](std::deque<RefusedPod*> pods) {
    if (pods.empty()) return;
    const double ratio = ledger_.BorrowedRatioWith(*ledger_.FindPod(pods.front()->uid));
    by_ratio.emplace(ratio, std::move(pods));
  };
  for (auto& [ns, pods] : by_namespace) enqueue(std::move(pods));
  while (!by_ratio.empty()) {
    std::deque<RefusedPod*> pods = std::move(by_ratio.extract(by_ratio.begin()).mapped());
    RefusedPod& first = *pods.front();
    pods.pop_front();
    if (!Offer(first, info, now))
      std::erase_if(pods, [&](const RefusedPod* it) { return it->shape == first.shape; });
    enqueue(std::move(pods));
  }
}

bool SchedulerCache::Offer(RefusedPod& refused, const NodeInfo& info, Time now) {
  if (refused.WaitsForGang()) return false;
  const Pod* pod = ledger_.FindPod(refused.uid);
  if (pod == nullptr) {
    // The watch may be about to show it.
    if (!std::exchange(refused.is_due_for_scan, true)) due_for_scan_.push_back(refused.uid);
    return false;
  }
  NodeFilter filter = FilterFor(*pod, kRequeuing);
  return TryToRequeue(refused, *pod, filter, info, now);
}

void SchedulerCache::Scan(RefusedPod& refused, Time now) {
  const Pod* pod = ledger_.FindPod(refused.uid);
  if (pod == nullptr) {
    due_for_scan_.push_back(refused.uid);
    return;
  }
  refused.is_due_for_scan = refused.has_met_quota = false;
  if (refused.is_requeued || refused.WaitsForGang() || NoteIfOverQuota(refused, *pod)) return;
  NodeFilter filter = FilterFor(*pod, kRequeuing);
  for (std::size_t number = 0; number < ledger_.snapshot().NumbersInUse(); ++number) {
    const NodeInfo* info = ledger_.snapshot().NodeInfoNumbered(number);
    if (info != nullptr && refused.MayUse(*info) &&
        MayFit(pod->request, *info->node_class, info->occupancy.booked) &&
        TryToRequeue(refused, *pod, filter, *info, now))
      return;
  }
}

bool SchedulerCache::TryToRequeue(RefusedPod& refused, const Pod& pod, NodeFilter& filter,
                                  const NodeInfo& info, Time now) {
  if (!pod.node.empty()) return false;
  const Promise* kept = RoomKeptFor(pod.uid);
  const Promise* own = kept == nullptr ? ledger_.FindReservation(pod.uid) : nullptr;
  const bool is_its_own = own != nullptr && own->allocation.node() == info.node.name;
  Occupancy occupancy = OccupancyFor(pod, info, kRequeuing);
  // kube-scheduler will evict for CPU or memory on a candidate, or on the node that a pod has begun to clear.
  if (!is_its_own && !refused.candidates.Has(info.number) && !Covers(occupancy.free, pod.request.host))
    return false;
  filter.TrustKubeScheduler();
  filter.Suppose(info, std::move(occupancy));
  auto fit = filter.Place(info);
  if (!fit) {
    if (fit.error().reason.cause == Refusal::Cause::kOverQuota) {
      refused.has_met_quota = true;
      NoteIfOverQuota(refused, pod);
    }
    return false;
  }
  Requeue(refused, pod);
  if (kept != nullptr && kept->allocation.node() == info.node.name &&
      kept->allocation.owner.pod().record == fit->placement)
    return true;
  // A pod that is unlikely to come must not keep the room from the next.
  if (own == nullptr && !fit->placement.cards.empty() && !IsRefusedByOtherRules(refused, pod, now)) {
    ledger_.PutPromise(PlacedOn(pod, info.node.name, std::move(fit->placement)),
                       {.purpose = Purpose::kRequeue, .expires = now + kRequeueLength});
  }
  return true;
}

void SchedulerCache::Requeue(RefusedPod& refused, const Pod& pod) {
  refused.is_requeued = true;
  to_requeue_.push_back(kube::RefTo(pod));
}

void SchedulerCache::Review(Promise& reservation, Time now) {
  const std::string uid = reservation.allocation.owner.uid();
  const Pod* pod = ledger_.FindPod(uid);
  const NodeInfo* info = ledger_.FindNodeInfo(reservation.allocation.node());
  if (AwaitsEndingPod(reservation)) reservation.terms.expires = now + kEvictionLength;
  const Purpose purpose = reservation.terms.purpose;
  const bool is_done =
      pod != nullptr ? !pod->node.empty() || pod->is_ending : ledger_.HasReached(reservation.terms.revision);
  bool is_over = info == nullptr || now >= reservation.terms.expires ||
                 (purpose == Purpose::kMove ? IsMoveOver(reservation) : is_done);
  if (!is_over && pod != nullptr && (purpose == Purpose::kRequeue || purpose == Purpose::kEviction))
    is_over = HasLostItsHost(*pod, *info, reservation.terms.awaited);
  if (!is_over && pod != nullptr && reservation.terms.purpose == Purpose::kEviction) {
    // A more important pod, or one that skipped us, may have taken the room or the quota.
    auto placed = PlaceOnceGone(*pod, *info, kFirm, reservation.terms.awaited);
    is_over = !placed;
    if (placed) ledger_.MoveReservation(std::move(*placed));
  }
  if (is_over) GiveUpReservation(uid);
}

// kube-scheduler keeps the node's CPU and memory for a pod that it has nominated, until it tries it again.
void SchedulerCache::GiveUpReservation(const std::string& uid) {
  const Promise* lost = ledger_.FindReservation(uid);
  const Pod* pod = FindWaiting(uid);
  if (lost != nullptr && lost->terms.is_nominated && pod != nullptr) to_requeue_.push_back(kube::RefTo(*pod));
  ledger_.DropReservation(uid);
}

}  // namespace gpuslice::scheduler
