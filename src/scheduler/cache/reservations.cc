#include "scheduler/cache/reservations.h"

namespace gpuslice::scheduler {
namespace {

bool Binds(const Reservation& reservation, const Pod& pod, Reservations::Requeues requeues) {
  using enum Reservations::Requeues;
  const std::int32_t priority = reservation.pod.priority;
  if (reservation.kind == Reservation::Kind::kVolume) return true;
  if (reservation.kind == Reservation::Kind::kEviction || requeues == kNoMoreImportant)
    return priority >= pod.priority;
  return requeues == kLessImportant && priority > pod.priority;
}

}  // namespace

void Reservations::Put(Reservation reservation) {
  const std::string uid = reservation.pod.uid;
  Drop(uid);
  const Reservation& kept = by_uid_.emplace(uid, std::move(reservation)).first->second;
  by_node_[kept.pod.node].push_back(&kept);
  by_namespace_[kept.pod.ns].push_back(&kept);
}

void Reservations::Drop(const std::string& uid) {
  const auto dropped = by_uid_.extract(uid);
  if (!dropped) return;
  const Reservation& reservation = dropped.mapped();
  const auto remove = [&](Index& index, const std::string& key, std::set<std::string>& freed) {
    std::erase(index[key], &reservation);
    if (index[key].empty()) index.erase(key);
    freed.insert(key);
  };
  remove(by_node_, reservation.pod.node, freed_nodes_);
  remove(by_namespace_, reservation.pod.ns, freed_namespaces_);
}

void Reservations::Drop(const std::string& uid, Reservation::Kind kind) {
  if (const Reservation* reservation = Find(uid); reservation != nullptr && reservation->kind == kind)
    Drop(uid);
}

Reservation* Reservations::Find(const std::string& uid) {
  const auto found = by_uid_.find(uid);
  return found != by_uid_.end() ? &found->second : nullptr;
}

std::vector<const Pod*> Reservations::Against(const Pod& pod, const std::string& node, const Ledger& ledger,
                                              Requeues requeues) const {
  return Binding(by_node_, node, pod, ledger, requeues);
}

std::optional<Allowance> Reservations::AllowanceFor(const Pod& pod, const Ledger& ledger,
                                                    Requeues requeues) const {
  std::optional<Allowance> allowance = ledger.AllowanceFor(pod);
  if (!allowance) return allowance;
  for (const Pod* owner : Binding(by_namespace_, pod.ns, pod, ledger, requeues)) {
    if (const Node* node = ledger.FindNode(owner->node)) allowance->used += QuotaUseOf(*owner, *node);
  }
  return allowance;
}

std::vector<std::string> Reservations::PreemptorsOn(const std::string& node) const {
  std::vector<std::string> uids;
  const auto found = by_node_.find(node);
  if (found == by_node_.end()) return uids;
  for (const Reservation* reservation : found->second) {
    if (reservation->kind == Reservation::Kind::kEviction) uids.push_back(reservation->pod.uid);
  }
  return uids;
}

std::vector<const Pod*> Reservations::Binding(const Index& index, const std::string& key, const Pod& pod,
                                              const Ledger& ledger, Requeues requeues) {
  std::vector<const Pod*> owners;
  const auto found = index.find(key);
  if (found == index.end()) return owners;
  for (const Reservation* reservation : found->second) {
    const std::string& uid = reservation->pod.uid;
    if (uid == pod.uid || !Binds(*reservation, pod, requeues)) continue;
    // Preempt is unauthenticated, so a pod that the watch has yet to show gets no other pod refused.
    const bool exists = ledger.FindPod(uid) != nullptr ||
                        (requeues == Requeues::kNoMoreImportant && !ledger.HasReached(reservation->revision));
    if (exists && ledger.NodesOf(uid).empty()) owners.push_back(&reservation->pod);
  }
  return owners;
}

}  // namespace gpuslice::scheduler
