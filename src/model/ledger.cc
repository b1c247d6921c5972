#include "model/ledger.h"

#include <algorithm>
#include <utility>

namespace gpuslice {
namespace {

// The agent moves a pod only before it starts, so the record that it starts with is believed afresh.
void KeepFirstRecord(const Pod& was, Pod& now) {
  if (was.node.empty() || !was.record || was.phase != now.phase) return;
  const Placement& first = was.first_record ? *was.first_record : *was.record;
  now.first_record = now.record != first ? std::make_shared<const Placement>(first) : nullptr;
}

bool BecameEasierToEvict(const Pod& was, const Pod& now) {
  return !was.node.empty() && AsksForGpu(now) &&
         (now.is_ending != was.is_ending || now.labels != was.labels ||
          (was.readiness == Readiness::kReady && now.readiness != Readiness::kReady));
}

const Pod* AsRead(const Pod& pod) { return pod.as_read ? pod.as_read.get() : &pod; }

}  // namespace

void Ledger::BeginNodeList() { is_node_unlisted_.assign(now_.NumbersInUse(), true); }

void Ledger::EndNodeList() {
  std::vector<std::string> missing;
  for (std::size_t number = 0; number < is_node_unlisted_.size(); ++number) {
    const NodeInfo* info = now_.NodeInfoNumbered(number);
    if (info != nullptr && is_node_unlisted_[number]) missing.push_back(info->node.name);
  }
  is_node_unlisted_.clear();
  for (const std::string& name : missing) RemoveNode(name);
}

void Ledger::ReplaceNodes(std::vector<Node> nodes) {
  BeginNodeList();
  for (Node& node : nodes) PutNode(std::move(node));
  EndNodeList();
}

void Ledger::PutNode(Node node) {
  const std::string name = node.name;
  Update(std::move(node));
  if (const std::size_t number = FindNodeInfo(name)->number; number < is_node_unlisted_.size())
    is_node_unlisted_[number] = false;
}

void Ledger::Update(Node node) {
  for (Card& card : node.cards) card.withdrawn = false;
  if (const auto withdrawn = withdrawals_.find(node.name); withdrawn != withdrawals_.end()) {
    for (const std::string& id : withdrawn->second) {
      if (const auto card = FindCard(node, id)) node.cards[*card].withdrawn = true;
    }
  }
  const Node* known = FindNode(node.name);
  if (known != nullptr && *known == node) return;
  const std::string name = node.name;
  if (IsServing(node) && (known == nullptr || known->offered.size() < node.offered.size()))
    newly_serving_nodes_.insert(name);
  nodes_that_ask_.erase(name);
  if (std::ranges::any_of(node.resizes, [](const auto& entry) { return entry.second.ask_id != 0; }))
    nodes_that_ask_.insert(name);
  nodes_with_idle_pods_.erase(name);
  if (!node.idle_pods.empty()) nodes_with_idle_pods_.insert(name);
  ++changes_;
  promises_.ResolveOn(node);
  now_.PutNode(std::move(node));
  if (const auto waiting = on_unknown_nodes_.extract(name)) {
    for (const Allocation& allocation : waiting.mapped()) now_.Add(allocation.owner, allocation.state);
  }
  improved_nodes_.insert(name);
  NoteQuotasOn(name);
}

void Ledger::RemoveNode(const std::string& name) {
  const NodeInfo* info = FindNodeInfo(name);
  if (info == nullptr) return;
  NoteQuotasOn(name);
  for (const Allocation& allocation : info->allocations)
    on_unknown_nodes_[name].push_back({.owner = allocation.owner, .state = allocation.state});
  nodes_that_ask_.erase(name);
  nodes_with_idle_pods_.erase(name);
  now_.RemoveNode(name);
}

void Ledger::NoteQuotasOn(const std::string& node) {
  for (const Pod* pod : PodsOn(node)) {
    if (AsksForGpu(*pod) && now_.quotas().contains(pod->ns)) improved_namespaces_.insert(pod->ns);
  }
}

void Ledger::Withdraw(Withdrawals withdrawals) {
  Withdrawals affected = std::exchange(withdrawals_, std::move(withdrawals));
  affected.insert(withdrawals_.begin(), withdrawals_.end());
  for (const auto& [name, cards] : affected) {
    if (const Node* node = FindNode(name)) Update(*node);
  }
}

void Ledger::SetQuotas(Quotas quotas) {
  // The API server rewrites a quota's status whenever a pod comes or goes.
  if (quotas == now_.quotas()) return;
  improved_namespaces_.insert_range(std::views::keys(now_.quotas()));
  now_.SetQuotas(std::move(quotas));
  ++changes_;
}

void Ledger::BeginPodList() {
  ++pod_list_;
  is_listing_pods_ = true;
}

void Ledger::EndPodList(Revision revision) {
  revision_ = revision;
  is_listing_pods_ = false;
  std::ranges::sort(arrived_);
  std::vector<std::string> missing;
  for (const auto& [uid, kept] : pods_) {
    if (kept.list != pod_list_) missing.emplace_back(uid);
  }
  Touched touched;
  for (const std::string& uid : missing) Forget(uid, touched);
  NoteGains(touched);
}

void Ledger::ReplacePods(std::vector<Pod> pods, Revision revision) {
  BeginPodList();
  for (Pod& pod : pods) PutPod(std::move(pod), 0);
  EndPodList(revision);
}

void Ledger::PutPod(Pod pod, Revision revision) {
  revision_ = std::max(revision_, revision);
  Touched touched;
  Keep(std::move(pod), touched);
  NoteGains(touched);
}

void Ledger::RemovePod(const std::string& uid, Revision revision) {
  revision_ = std::max(revision_, revision);
  Touched touched;
  CloseBookingsOf(uid, touched);
  Forget(uid, touched);
  NoteGains(touched);
}

void Ledger::Release(BookingId id) {
  Touched touched;
  Close(id, touched);
  NoteGains(touched);
}

Ledger::BookingId Ledger::Book(Pod pod) {
  if (const Pod* seen = FindPod(pod.uid); seen != nullptr && !seen->node.empty()) return 0;
  const BookingId id = ++last_booking_;
  bookings_by_uid_.emplace(pod.uid, id);
  NoteClaimsUnsettled(pod);
  Add(bookings_.emplace(id, Owner(std::move(pod))).first->second, Allocation::State::kBooked);
  Touched touched;
  NoteGains(touched);
  return id;
}

void Ledger::BookResize(const std::string& uid, std::int64_t ask_id) {
  Pod pod = *AsRead(pods_.at(uid).owner.pod());
  pod.booked_resize = ask_id;
  Touched touched;
  PutAgain(std::move(pod), touched);
  NoteGains(touched);
}

// A list that is under way has not shown the pod by this.
void Ledger::PutAgain(Pod pod, Touched& touched) {
  const std::string uid = pod.uid;
  const std::uint64_t list = pods_.at(uid).list;
  Keep(std::move(pod), touched);
  pods_.at(uid).list = list;
}

void Ledger::KeepBookedResize(const Pod& was, Pod& now) const {
  const Node* node = was.booked_resize != 0 ? FindNode(was.node) : nullptr;
  if (node == nullptr) return;
  const auto resize = node->resizes.find(was.uid);
  if (resize != node->resizes.end() && resize->second.ask_id == was.booked_resize)
    now.booked_resize = was.booked_resize;
}

const Node* Ledger::FindNode(std::string_view name) const {
  const NodeInfo* info = FindNodeInfo(name);
  return info != nullptr ? &info->node : nullptr;
}

const Pod* Ledger::FindPod(const std::string& uid) const {
  const auto found = pods_.find(uid);
  return found != pods_.end() ? &found->second.owner.pod() : nullptr;
}

std::vector<const Node*> Ledger::Nodes() const {
  return {std::from_range,
          NodeInfos() | std::views::transform([](const NodeInfo* info) { return &info->node; })};
}

std::span<const Allocation> Ledger::AllocationsOn(std::string_view node) const {
  if (const NodeInfo* info = FindNodeInfo(node)) return info->allocations;
  const auto found = on_unknown_nodes_.find(node);
  return found != on_unknown_nodes_.end() ? found->second : std::span<const Allocation>();
}

std::vector<const Pod*> Ledger::PodsOnUnknownNodes() const {
  std::vector<const Pod*> pods;
  for (const Allocation& allocation : on_unknown_nodes_ | std::views::values | std::views::join)
    pods.push_back(&allocation.owner.pod());
  return pods;
}

std::vector<const Pod*> Ledger::Waiting() const {
  std::vector<const Pod*> waiting(unbound_.begin(), unbound_.end());
  std::erase_if(waiting, [&](const Pod* pod) { return !NodesOf(pod->uid).empty(); });
  return waiting;
}

std::vector<std::string> Ledger::NodesOf(const std::string& uid) const {
  std::vector<std::string> nodes;
  if (const Pod* pod = FindPod(uid); pod != nullptr && !pod->node.empty()) nodes.push_back(pod->node);
  for (auto next = bookings_by_uid_.lower_bound({uid, 0});
       next != bookings_by_uid_.end() && next->first == uid; ++next) {
    nodes.push_back(bookings_.at(next->second).pod().node);
  }
  return nodes;
}

std::set<std::string> Ledger::TakeImprovedNodes() { return std::exchange(improved_nodes_, {}); }

std::set<std::string> Ledger::TakeNewlyServingNodes() { return std::exchange(newly_serving_nodes_, {}); }

std::set<std::string> Ledger::TakeImprovedNamespaces() { return std::exchange(improved_namespaces_, {}); }

Turnover Ledger::TakeTurnover() {
  if (is_listing_pods_) return {};
  Turnover turnover{.left = std::exchange(left_, 0)};
  for (const std::string& uid : std::exchange(arrived_, {})) {
    if (const Pod* pod = FindPod(uid)) turnover.arrived.push_back(pod);
  }
  return turnover;
}

void Ledger::Keep(Pod pod, Touched& touched) {
  if (!pod.node.empty() || pod.phase == Phase::kFinished) CloseBookingsOf(pod.uid, touched);
  if (pod.phase == Phase::kFinished) {
    Forget(pod.uid, touched);
    return;
  }
  bool asked_before = false;
  if (const auto before = pods_.extract(pod.uid)) {
    const Owner& was = before.mapped().owner;
    const std::size_t variant = pod.as_read ? pod.variant : was.pod().variant;
    if (pod.as_read) pod = Pod(*pod.as_read);
    KeepFirstRecord(*AsRead(was.pod()), pod);
    KeepBookedResize(was.pod(), pod);
    if (pod.claims) pod = WithClaims(pod, variant);
    if (BecameEasierToEvict(was.pod(), pod)) improved_nodes_.insert(pod.node);
    LeaveGang(was.pod(), !was.pod().member || !pod.member || was.pod().member->gang != pod.member->gang);
    Remove(was, touched);
    asked_before = AsksForGpu(was.pod());
  } else if (pod.claims) {
    pod = WithClaims(pod, 0);
  }
  if (AsksForGpu(pod) && !asked_before) arrived_.push_back(pod.uid);
  if (asked_before && !AsksForGpu(pod)) ++left_;
  NoteClaimUser(pod, true);
  const Owner owner(std::move(pod));
  pods_.emplace(owner.uid(), KeptPod{.owner = owner, .list = pod_list_});
  JoinGang(owner.pod());
  Add(owner, StateOfBound(owner.pod()));
}

void Ledger::Forget(const std::string& uid, Touched& touched) {
  const auto forgotten = pods_.extract(uid);
  if (!forgotten) return;
  if (AsksForGpu(forgotten.mapped().owner.pod())) ++left_;
  LeaveGang(forgotten.mapped().owner.pod(), true);
  NoteClaimUser(forgotten.mapped().owner.pod(), false);
  Remove(forgotten.mapped().owner, touched);
}

void Ledger::CloseBookingsOf(const std::string& uid, Touched& touched) {
  auto next = bookings_by_uid_.lower_bound({uid, 0});
  while (next != bookings_by_uid_.end() && next->first == uid) Close((next++)->second, touched);
}

void Ledger::Close(BookingId id, Touched& touched) {
  const auto found = bookings_.find(id);
  if (found == bookings_.end()) return;
  bookings_by_uid_.erase({found->second.uid(), id});
  NoteClaimsUnsettled(found->second.pod());
  Remove(found->second, touched);
  bookings_.erase(found);
}

// For a pod with no node there is nothing to allocate.
void Ledger::Add(const Owner& owner, Allocation::State state) {
  const Pod& pod = owner.pod();
  if (pod.node.empty()) {
    if (AsksForGpu(pod)) unbound_.insert(&pod);
    if (pod.kept) with_kept_room_[pod.uid] = &pod;
    if (pod.move_request) with_move_requests_[pod.uid] = &pod;
    if (pod.claims) unbound_with_claims_[pod.uid] = &pod;
    return;
  }
  if (AsksForGpu(pod)) {
    ++placed_by_priority_[pod.priority];
    movable_pods_ += pod.restraint == Restraint::kNone ? 1 : 0;
    ++changes_;
  }
  if (FindNodeInfo(pod.node) != nullptr) {
    now_.Add(owner, state);
  } else {
    on_unknown_nodes_[pod.node].push_back({.owner = owner, .state = state});
  }
}

void Ledger::Remove(const Owner& owner, Touched& touched) {
  const Pod& pod = owner.pod();
  unbound_.erase(&pod);
  if (pod.node.empty()) {
    with_kept_room_.erase(pod.uid);
    with_move_requests_.erase(pod.uid);
    unbound_with_claims_.erase(pod.uid);
    return;
  }
  const auto is_its = [&](const Allocation& allocation) { return allocation.owner == owner; };
  if (const NodeInfo* info = FindNodeInfo(pod.node)) {
    touched.try_emplace(pod.node, info->occupancy);
    now_.Remove(pod.node, is_its);
  } else {
    std::erase_if(on_unknown_nodes_[pod.node], is_its);
    if (on_unknown_nodes_[pod.node].empty()) on_unknown_nodes_.erase(pod.node);
  }
  if (!AsksForGpu(pod)) return;
  ++changes_;
  if (now_.quotas().contains(pod.ns)) improved_namespaces_.insert(pod.ns);
  movable_pods_ -= pod.restraint == Restraint::kNone ? 1 : 0;
  if (--placed_by_priority_[pod.priority] == 0) placed_by_priority_.erase(pod.priority);
}

// Every change of pods, bookings or claims ends with this.
void Ledger::NoteGains(Touched& touched) {
  SettleClaims(touched);
  const auto no_lighter = [](Load was, Load is) {
    return is.memory >= was.memory && is.compute >= was.compute && (was.slices & ~is.slices) == 0;
  };
  for (const auto& [name, before] : touched) {
    const Occupancy& now = FindNodeInfo(name)->occupancy;
    const bool gained_host = !now.booked.empty() && !Covers(before.free, now.free);
    if (!gained_host && std::ranges::equal(before.booked, now.booked, no_lighter)) continue;
    improved_nodes_.insert(name);
    ++changes_;
  }
}

}  // namespace gpuslice
