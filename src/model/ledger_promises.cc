// The part of Ledger that keeps holds and reservations, and says whom they count against.

#include <algorithm>

#include "model/ledger.h"

namespace gpuslice {
namespace {

bool Outranks(const Promise& reservation, const Pod& pod, bool pod_borrows, PromiseScope::Requeues requeues) {
  using enum PromiseScope::Requeues;
  using Purpose = Promise::Purpose;
  const Owner& owner = reservation.allocation.owner;
  const Promise::Terms& terms = reservation.terms;
  if (terms.purpose == Purpose::kVolume || terms.purpose == Purpose::kGang) return true;
  if (terms.purpose != Purpose::kEviction && requeues == kNobody) return false;
  if ((pod_borrows || terms.is_borrowing) && owner.ns() != pod.ns) return pod_borrows;
  const bool outranks_equals = terms.purpose == Purpose::kWait
                                   ? terms.holds_off_equals
                                   : terms.purpose == Purpose::kEviction || requeues == kNoMoreImportant;
  return owner.priority() > pod.priority || (outranks_equals && owner.priority() == pod.priority);
}

}  // namespace

void Ledger::PutPromise(Pod placed, Promise::Terms terms) {
  const Allocation::State state = StateFor(terms.purpose);
  NoteDropped(promises_.Drop(placed.uid, state));
  terms.is_borrowing = state == Allocation::State::kReserved && WouldBorrow(placed);
  const Node& node = *FindNode(placed.node);
  promises_.Put({.allocation = Allocate(Owner(std::move(placed)), state, node), .terms = std::move(terms)});
}

void Ledger::DropPromise(const std::string& uid, Promise::Purpose purpose) {
  const Promise* promise = promises_.Find(uid, StateFor(purpose));
  if (promise != nullptr && promise->terms.purpose == purpose)
    NoteDropped(promises_.Drop(uid, StateFor(purpose)));
}

void Ledger::DropReservation(const std::string& uid) {
  NoteDropped(promises_.Drop(uid, Allocation::State::kReserved));
}

void Ledger::MoveReservation(Pod placed) {
  Allocation& allocation = FindReservation(placed.uid)->allocation;
  const Node& node = *FindNode(allocation.node());
  if (placed.record != allocation.owner.pod().record) improved_nodes_.insert(node.name);
  allocation = Allocate(Owner(std::move(placed)), allocation.state, node);
}

std::vector<const Promise*> Ledger::MovesFor(const Pod& pod) const {
  std::vector<const Promise*> moves;
  for (const Promise* promise : promises_.In(pod.ns)) {
    if (promise->terms.purpose == Promise::Purpose::kMove && IsOpenTo(*promise, pod))
      moves.push_back(promise);
  }
  return moves;
}

bool Ledger::HasRoomInSight(const Pod& pod) const {
  const Promise* own = promises_.Find(pod.uid, Allocation::State::kReserved);
  return (own != nullptr && own->terms.purpose != Promise::Purpose::kWait) || !MovesFor(pod).empty();
}

bool Ledger::IsOutstanding(const Promise& promise) const {
  return NodesOf(promise.allocation.owner.uid()).empty() && !HasHeir(promise);
}

std::vector<Owner> Ledger::FirmReservations() const {
  std::vector<Owner> owners;
  for (const std::string& uid : promises_.ReservedUids()) {
    const Promise& it = *promises_.Find(uid, Allocation::State::kReserved);
    if (it.terms.purpose != Promise::Purpose::kWait && IsOutstanding(it) &&
        FindNode(it.allocation.node()) != nullptr)
      owners.push_back(it.allocation.owner);
  }
  return owners;
}

bool Ledger::IsOpenTo(const Promise& move, const Pod& pod) const {
  return pod.lineage == move.allocation.owner.pod().lineage && (move.terms.heir == pod.uid || !HasHeir(move));
}

// A bind that fails leaves the room to the next try.
bool Ledger::HasHeir(const Promise& move) const {
  return !move.terms.heir.empty() && !NodesOf(move.terms.heir).empty();
}

std::vector<const Allocation*> Ledger::PromisesAgainst(const Pod& pod, const std::string& node,
                                                       PromiseScope scope) const {
  std::vector<const Allocation*> allocations;
  const bool borrows = !promises_.On(node).empty() && WouldBorrow(pod);
  for (const Promise* promise : promises_.On(node)) {
    if (CountsAgainst(*promise, pod, borrows, scope)) allocations.push_back(&promise->allocation);
  }
  return allocations;
}

std::optional<Allowance> Ledger::AllowanceFor(const Pod& pod) const {
  std::optional<Allowance> allowance = now_.AllowanceOf(pod);
  if (!allowance || pod.uid.empty()) return allowance;
  for (const std::string& node : std::set<std::string>(std::from_range, NodesOf(pod.uid))) {
    const NodeInfo* info = FindNodeInfo(node);
    if (info == nullptr) continue;
    for (const Allocation& own : info->allocations) {
      if (own.owner.uid() == pod.uid && own.owner.ns() == pod.ns)
        allowance->Refund(own.owner.pod(), QuotaUseOf(own, info->node));
    }
  }
  return allowance;
}

std::optional<Allowance> Ledger::AllowanceFor(const Pod& pod, PromiseScope scope) const {
  std::optional<Allowance> allowance = AllowanceFor(pod);
  if (!allowance) return allowance;
  for (const Promise* reservation : promises_.In(pod.ns)) {
    const Node* node =
        CountsAgainst(*reservation, pod, false, scope) ? FindNode(reservation->allocation.node()) : nullptr;
    if (node != nullptr)
      allowance->Charge(reservation->allocation.owner.pod(), QuotaUseOf(reservation->allocation, *node));
  }
  return allowance;
}

double Ledger::BorrowedRatioWith(const Pod& pod) const {
  constexpr PromiseScope kReserved{.requeues = PromiseScope::Requeues::kNoMoreImportant};
  const std::optional<Allowance> allowance = now_.Lends(pod.ns) ? AllowanceFor(pod, kReserved) : std::nullopt;
  return allowance ? allowance->BorrowedRatio(now_.LeastUseOf(pod.request)) : -1;
}

bool Ledger::HasBorrowers() const {
  return std::ranges::any_of(now_.quotas(), [&](const auto& entry) {
    return entry.second.Lends() && AllowanceIn(entry.first).value_or(Allowance()).BorrowedRatio() > 0;
  });
}

bool Ledger::CountsAgainst(const Promise& promise, const Pod& pod, bool pod_borrows,
                           PromiseScope scope) const {
  const std::string& uid = promise.allocation.owner.uid();
  if (uid == pod.uid) return false;
  if (promise.terms.purpose == Promise::Purpose::kMove) return !HasHeir(promise) && !IsOpenTo(promise, pod);
  const bool is_ahead_of_watch = !HasReached(promise.terms.revision);
  if (promise.allocation.state == Allocation::State::kHeld) {
    if (scope.holds == PromiseScope::Holds::kNone) return false;
    const Pod* watched = FindPod(uid);
    return watched != nullptr ? watched->node.empty()
                              : is_ahead_of_watch && scope.holds == PromiseScope::Holds::kOfLikelyPods;
  }
  if (!Outranks(promise, pod, pod_borrows, scope.requeues)) return false;
  // Room that has been cleared for this pod stays its own.
  if (promise.terms.purpose == Promise::Purpose::kWait) {
    const Promise* own = promises_.Find(pod.uid, Allocation::State::kReserved);
    if (own != nullptr &&
        (own->terms.purpose == Promise::Purpose::kEviction || own->terms.purpose == Promise::Purpose::kGang))
      return false;
    if (!MovesFor(pod).empty()) return false;
  }
  // Preempt is unauthenticated, so a pod that the watch has yet to show gets no other pod refused.
  const bool exists = FindPod(uid) != nullptr ||
                      (is_ahead_of_watch && scope.requeues == PromiseScope::Requeues::kNoMoreImportant);
  return exists && NodesOf(uid).empty();  // Once the pod is booked or bound, that allocation counts.
}

void Ledger::NoteDropped(const std::optional<Promise>& promise) {
  if (!promise) return;
  ++changes_;
  improved_nodes_.insert(promise->allocation.node());
  if (promise->allocation.state == Allocation::State::kReserved)
    improved_namespaces_.insert(promise->allocation.owner.ns());
}

}  // namespace gpuslice
