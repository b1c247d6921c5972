// The part of Ledger that keeps holds and reservations, and says whom they count against.

#include <algorithm>

#include "model/ledger.h"

namespace gpuslice {
namespace {

bool Outranks(const Promise& reservation, const Pod& pod, PromiseScope::Requeues requeues) {
  using enum PromiseScope::Requeues;
  const std::int32_t priority = reservation.allocation.owner.priority();
  if (reservation.terms.purpose == Promise::Purpose::kVolume) return true;
  if (reservation.terms.purpose == Promise::Purpose::kEviction || requeues == kNoMoreImportant)
    return priority >= pod.priority;
  return requeues == kLessImportant && priority > pod.priority;
}

}  // namespace

void Ledger::PutPromise(Pod placed, Promise::Terms terms) {
  const Allocation::State state = StateFor(terms.purpose);
  NoteDropped(promises_.Drop(placed.uid, state));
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

std::vector<const Allocation*> Ledger::PromisesAgainst(const Pod& pod, const std::string& node,
                                                       PromiseScope scope) const {
  std::vector<const Allocation*> allocations;
  for (const Promise* promise : promises_.On(node)) {
    if (CountsAgainst(*promise, pod, scope)) allocations.push_back(&promise->allocation);
  }
  return allocations;
}

std::optional<Allowance> Ledger::AllowanceFor(const Pod& pod) const {
  std::optional<Allowance> allowance = AllowanceIn(pod.ns);
  if (!allowance || pod.uid.empty()) return allowance;
  for (const std::string& node : std::set<std::string>(std::from_range, NodesOf(pod.uid))) {
    const NodeInfo* info = FindNodeInfo(node);
    if (info == nullptr) continue;
    for (const Allocation& own : info->allocations) {
      if (own.owner.uid() == pod.uid && own.owner.ns() == pod.ns)
        allowance->used -= QuotaUseOf(own, info->node);
    }
  }
  return allowance;
}

std::optional<Allowance> Ledger::AllowanceFor(const Pod& pod, PromiseScope scope) const {
  std::optional<Allowance> allowance = AllowanceFor(pod);
  if (!allowance) return allowance;
  for (const Promise* reservation : promises_.In(pod.ns)) {
    const Node* node =
        CountsAgainst(*reservation, pod, scope) ? FindNode(reservation->allocation.node()) : nullptr;
    if (node != nullptr) allowance->used += QuotaUseOf(reservation->allocation, *node);
  }
  return allowance;
}

bool Ledger::CountsAgainst(const Promise& promise, const Pod& pod, PromiseScope scope) const {
  const std::string& uid = promise.allocation.owner.uid();
  if (uid == pod.uid) return false;
  const bool is_ahead_of_watch = !HasReached(promise.terms.revision);
  if (promise.allocation.state == Allocation::State::kHeld) {
    if (scope.holds == PromiseScope::Holds::kNone) return false;
    const Pod* watched = FindPod(uid);
    return watched != nullptr ? watched->node.empty()
                              : is_ahead_of_watch && scope.holds == PromiseScope::Holds::kOfLikelyPods;
  }
  if (!Outranks(promise, pod, scope.requeues)) return false;
  // Preempt is unauthenticated, so a pod that the watch has yet to show gets no other pod refused.
  const bool exists = FindPod(uid) != nullptr ||
                      (is_ahead_of_watch && scope.requeues == PromiseScope::Requeues::kNoMoreImportant);
  return exists && NodesOf(uid).empty();  // Once the pod is booked or bound, that allocation counts.
}

void Ledger::NoteDropped(const std::optional<Promise>& promise) {
  if (!promise) return;
  improved_nodes_.insert(promise->allocation.node());
  if (promise->allocation.state == Allocation::State::kReserved)
    improved_namespaces_.insert(promise->allocation.owner.ns());
}

}  // namespace gpuslice
