// The part of Books that hands room to the refused pods as it appears.
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {
namespace {

// kube-scheduler has written a refusal into the pod's status by then.
constexpr std::chrono::seconds kTimeToNoteRefusal(2);

// Whether kube-scheduler has since refused the pod without asking us, as it does once the nodes are tainted.
bool IsRefusedByOtherRules(const RefusedPod& refused, const Pod& pod, Time now) {
  return refused.candidates.IsEmpty() && now - refused.since > kTimeToNoteRefusal &&
         !pod.holdup.message.empty() && !pod.holdup.message.contains(Describe(refused.nearest));
}

// Whether pods that it cannot evict leave it too little CPU or memory. kube-scheduler then refuses the pod
// without asking us.
bool HasLostItsHost(const Pod& pod, const Account& account, const Ledger& ledger) {
  if (Covers(account.room.free, pod.request.host)) return false;
  Host free = account.room.allocatable;
  for (const Pod* other : ledger.PodsOn(account.node.name)) {
    if (!other->is_ending && other->priority >= pod.priority) free = free - other->request.host;
  }
  return !Covers(free, pod.request.host);
}

}  // namespace

std::vector<kube::Ref> Books::TakePodsToRequeue(Time now) {
  std::vector<std::string> reserved;
  if (const std::scoped_lock lock(mutex_); now >= next_sweep_) {
    next_sweep_ = now + std::chrono::seconds(1);
    backlog_.Sweep(ledger_, now);
    std::erase_if(passed_with_volumes_,
                  [&](const auto& entry) { return now > entry.second + Reservation::kVolumeLife; });
    reserved = reservations_.Uids();
  }
  for (const std::string& uid : reserved) {
    const std::scoped_lock lock(mutex_);
    if (Reservation* reservation = reservations_.Find(uid)) Review(*reservation, now);
  }
  HandOutRoom(now);
  const std::scoped_lock lock(mutex_);
  return std::exchange(to_requeue_, {});
}

void Books::NoteWhoWaitsAtStart() {
  const std::scoped_lock lock(mutex_);
  if (waiting_at_start_) return;
  std::set<std::string>& uids = waiting_at_start_.emplace();
  for (const Pod* pod : ledger_.Waiting()) {
    if (pod->holdup.kind != Holdup::Kind::kGated) uids.insert(pod->uid);
  }
}

std::vector<Books::Inherited> Books::PodsRefusedElsewhere() {
  std::vector<std::pair<std::int64_t, Inherited>> ranked;
  {
    const std::scoped_lock lock(mutex_);
    for (const Pod* pod : ledger_.Waiting()) {
      const bool has_no_node = pod->holdup.kind == Holdup::Kind::kNoNode;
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

bool Books::IsRefused(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  const RefusedPod* refused = backlog_.Find(uid);
  return refused != nullptr && !refused->is_requeued;
}

RefusedPod& Books::NoteRefusal(const Pod& asked, const QuotaUse& least_use, Time now) {
  const Pod* watched = ledger_.FindPod(asked.uid);
  const Pod& pod = watched != nullptr && AsksForGpu(*watched) ? *watched : asked;
  reservations_.Drop(pod.uid, Reservation::Kind::kRequeue);
  RefusedPod& refused = backlog_.Put(pod);
  refused.since = now;
  refused.least_use = least_use;
  refused.is_requeued = false;
  refused.passed_over = {};
  refused.settled_at = 0;
  NoteIfOverQuota(refused, pod);
  return refused;
}

bool Books::NoteIfOverQuota(RefusedPod& refused, const Pod& pod) {
  const std::optional<Allowance> allowance = reservations_.AllowanceFor(pod, ledger_, kRequeuing.requeues);
  refused.is_over_quota = allowance && allowance->Exceeded(refused.least_use) != nullptr;
  refused.has_met_quota = refused.has_met_quota || refused.is_over_quota;
  return refused.is_over_quota;
}

void Books::HandOutRoom(Time now) {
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

void Books::CollectImprovements() {
  improved_nodes_.merge(ledger_.TakeImprovedNodes());
  improved_nodes_.merge(holds_.TakeFreedNodes());
  improved_nodes_.merge(reservations_.TakeFreedNodes());
  std::set<std::string> spaces = ledger_.TakeImprovedNamespaces();
  spaces.merge(reservations_.TakeFreedNamespaces());
  if (spaces.empty()) return;
  absl::flat_hash_map<std::string, std::optional<Allowance>> allowances;
  for (const std::string& space : spaces) allowances[space] = ledger_.AllowanceIn(space);
  for (RefusedPod& refused : backlog_.Pods()) {
    const auto found = refused.has_met_quota ? allowances.find(refused.space) : allowances.end();
    if (found == allowances.end()) continue;
    if (const auto& allowance = found->second; allowance && allowance->Exceeded(refused.least_use) != nullptr)
      continue;
    refused.is_over_quota = false;
    refused.passed_over = {};
    refused.settled_at = 0;
    if (!std::exchange(refused.is_due_for_scan, true)) due_for_scan_.push_back(refused.uid);
  }
}

// Returns false if no node is left.
bool Books::HandOutOneNode(Time now) {
  if (improved_nodes_.empty()) return false;
  const Account* account = ledger_.FindAccount(improved_nodes_.extract(improved_nodes_.begin()).value());
  if (account == nullptr) return true;
  backlog_.ForgetPlansOn(account->number);
  const auto offer_to = [&](RefusedPod& refused) {
    const Pod* pod = ledger_.FindPod(refused.uid);
    if (pod == nullptr) {
      // The watch may be about to show it.
      if (!std::exchange(refused.is_due_for_scan, true)) due_for_scan_.push_back(refused.uid);
      return false;
    }
    Judge judge = JudgeOf(*pod, kRequeuing);
    return TryToRequeue(refused, *pod, judge, *account, now);
  };
  for (const std::string& uid : reservations_.PreemptorsOn(account->node.name)) {
    if (RefusedPod* refused = backlog_.Find(uid); refused != nullptr && !refused->is_requeued)
      offer_to(*refused);
  }
  // The room that any pod of one priority has. Most pods are ruled out on it, with no judge.
  std::optional<Pod> anyone;
  Room room;
  for (RefusedPod& refused : backlog_.Pods()) {
    refused.passed_over.Remove(account->number);
    if (refused.is_requeued || refused.is_over_quota || !refused.MayUse(*account)) continue;
    if (!anyone || anyone->priority != refused.shape->priority) {
      anyone = Pod{.priority = refused.shape->priority};
      room = RoomFor(*anyone, *account, kRequeuing);
    }
    if (MayFit(refused.shape->request, *account->make, room.booked) && offer_to(refused)) anyone.reset();
  }
  return true;
}

void Books::Scan(RefusedPod& refused, Time now) {
  const Pod* pod = ledger_.FindPod(refused.uid);
  if (pod == nullptr) {
    due_for_scan_.push_back(refused.uid);
    return;
  }
  refused.is_due_for_scan = refused.has_met_quota = false;
  if (refused.is_requeued || NoteIfOverQuota(refused, *pod)) return;
  Judge judge = JudgeOf(*pod, kRequeuing);
  for (std::size_t number = 0; number < ledger_.NumbersInUse(); ++number) {
    const Account* account = ledger_.AccountNumbered(number);
    if (account != nullptr && refused.MayUse(*account) &&
        MayFit(pod->request, *account->make, account->room.booked) &&
        TryToRequeue(refused, *pod, judge, *account, now))
      return;
  }
}

bool Books::TryToRequeue(RefusedPod& refused, const Pod& pod, Judge& judge, const Account& account,
                         Time now) {
  if (!pod.node.empty()) return false;
  const Reservation* own = reservations_.Find(pod.uid);
  const bool is_its_own = own != nullptr && own->pod.node == account.node.name;
  Room room = RoomFor(pod, account, kRequeuing);
  // kube-scheduler will evict for CPU or memory on a candidate, or on the node that a pod has begun to clear.
  if (!is_its_own && !refused.candidates.Has(account.number) && !Covers(room.free, pod.request.host))
    return false;
  judge.TrustKubeScheduler();
  judge.Suppose(account, std::move(room));
  auto fit = judge.Place(account);
  if (!fit) {
    if (fit.error().reason.cause == Refusal::Cause::kOverQuota) {
      refused.has_met_quota = true;
      NoteIfOverQuota(refused, pod);
    }
    return false;
  }
  Requeue(refused, pod);
  // A pod that is unlikely to come must not keep the room from the next.
  if (own == nullptr && !fit->placement.cards.empty() && !IsRefusedByOtherRules(refused, pod, now)) {
    reservations_.Put({.kind = Reservation::Kind::kRequeue,
                       .pod = PlacedOn(pod, account.node.name, std::move(fit->placement)),
                       .until = now + Reservation::kRequeueLife});
  }
  return true;
}

void Books::Requeue(RefusedPod& refused, const Pod& pod) {
  refused.is_requeued = true;
  to_requeue_.push_back(kube::RefTo(pod));
}

void Books::Review(Reservation& reservation, Time now) {
  const std::string uid = reservation.pod.uid;
  const Pod* pod = ledger_.FindPod(uid);
  const Account* account = ledger_.FindAccount(reservation.pod.node);
  if (AwaitsEndingPod(reservation)) reservation.until = now + Reservation::kEvictionLife;
  bool is_over =
      account == nullptr || now >= reservation.until ||
      (pod != nullptr ? !pod->node.empty() || pod->is_ending : ledger_.HasReached(reservation.revision));
  if (!is_over && pod != nullptr && reservation.kind != Reservation::Kind::kVolume)
    is_over = HasLostItsHost(*pod, *account, ledger_);
  if (!is_over && pod != nullptr && reservation.kind == Reservation::Kind::kEviction) {
    // A more important pod, or one that skipped us, may have taken the room or the quota.
    auto placed = PlaceIn(RoomOnceGone(*pod, *account, kFirm, reservation.awaited), *pod, *account, kFirm);
    is_over = !placed;
    if (placed && placed->record != reservation.pod.record) improved_nodes_.insert(account->node.name);
    if (placed) reservation.pod = std::move(*placed);
  }
  if (!is_over) return;
  // kube-scheduler keeps the node's CPU and memory for a pod that it has nominated, until it tries it again.
  if (reservation.is_nominated && FindWaiting(uid) != nullptr) to_requeue_.push_back(kube::RefTo(*pod));
  reservations_.Drop(uid);
}

}  // namespace gpuslice::scheduler
