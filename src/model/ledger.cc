#include "model/ledger.h"

#include <utility>

namespace gpuslice {

void Ledger::ReplaceNodes(std::vector<Node> nodes) {
  NodeNames listed;
  for (Node& node : nodes) {
    listed.insert(node.name);
    PutNode(std::move(node));
  }
  std::erase_if(nodes_, [&](const auto& entry) { return !listed.contains(entry.first); });
}

void Ledger::PutNode(Node node) {
  for (Card& card : node.cards) card.withdrawn = false;
  if (const auto withdrawn = withdrawals_.find(node.name); withdrawn != withdrawals_.end()) {
    for (const std::string& id : withdrawn->second) {
      if (const auto card = FindCard(node, id)) node.cards[*card].withdrawn = true;
    }
  }
  CountedNode& entry = nodes_[node.name];
  if (entry.node == node) return;
  improved_.insert(node.name);
  entry.usage = Count(node, "");
  entry.node = std::move(node);
}

void Ledger::RemoveNode(const std::string& name) { nodes_.erase(name); }

void Ledger::Withdraw(Withdrawals withdrawals) {
  Withdrawals affected = std::exchange(withdrawals_, std::move(withdrawals));
  affected.insert(withdrawals_.begin(), withdrawals_.end());
  for (const auto& [name, cards] : affected) {
    if (const Node* node = FindNode(name)) PutNode(*node);
  }
}

void Ledger::ReplacePods(std::vector<Pod> pods, Revision revision) {
  revision_ = revision;
  NodeNames touched;
  for (auto& [node, tenants] : tenants_) {
    touched.insert(node);
    tenants.pods.clear();
  }
  pods_.clear();
  for (Pod& pod : pods) Insert(std::move(pod), touched);
  Recount(touched);
}

void Ledger::PutPod(Pod pod, Revision revision) {
  if (!Advance(revision)) return;
  NodeNames touched;
  Erase(pod.uid, touched);
  Insert(std::move(pod), touched);
  Recount(touched);
}

void Ledger::RemovePod(const std::string& uid, Revision revision) {
  if (!Advance(revision)) return;
  NodeNames touched;
  CloseBookingsOf(uid, touched);
  Erase(uid, touched);
  Recount(touched);
}

Ledger::BookingId Ledger::Book(Pod pod) {
  const BookingId id = ++last_booking_;
  const NodeNames touched = {pod.node};
  tenants_[pod.node].bookings.insert(id);
  bookings_by_uid_.emplace(pod.uid, id);
  bookings_.emplace(id, std::move(pod));
  Recount(touched);
  return id;
}

void Ledger::Release(BookingId id) {
  NodeNames touched;
  Close(id, touched);
  Recount(touched);
}

const Node* Ledger::FindNode(const std::string& name) const {
  const auto found = nodes_.find(name);
  return found != nodes_.end() ? &found->second.node : nullptr;
}

const Pod* Ledger::FindPod(const std::string& uid) const {
  const auto found = pods_.find(uid);
  return found != pods_.end() ? &found->second : nullptr;
}

std::vector<const Node*> Ledger::Nodes() const {
  std::vector<const Node*> nodes;
  nodes.reserve(nodes_.size());
  for (const auto& [name, entry] : nodes_) nodes.push_back(&entry.node);
  std::ranges::sort(nodes, {}, &Node::name);
  return nodes;
}

std::vector<const Pod*> Ledger::PodsOn(const std::string& node) const {
  std::vector<const Pod*> pods;
  const auto tenants = tenants_.find(node);
  if (tenants == tenants_.end()) return pods;
  for (const std::string& uid : tenants->second.pods) pods.push_back(&pods_.at(uid));
  for (const BookingId id : tenants->second.bookings) pods.push_back(&bookings_.at(id));
  return pods;
}

Loads Ledger::BookedOn(const Node& node, const std::string& except_uid) const {
  return IsTenant(except_uid, node) ? Count(node, except_uid).booked : nodes_.at(node.name).usage.booked;
}

std::int64_t Ledger::DevicesTakenOn(const Node& node, const std::string& resource,
                                    const std::string& except_uid) const {
  if (IsTenant(except_uid, node)) return CountOf(Count(node, except_uid).devices, resource);
  return CountOf(nodes_.at(node.name).usage.devices, resource);
}

std::set<std::string> Ledger::TakeImprovedNodes() { return std::exchange(improved_, {}); }

bool Ledger::Advance(Revision revision) {
  if (revision != 0 && revision < revision_) return false;
  revision_ = std::max(revision_, revision);
  return true;
}

void Ledger::Insert(Pod pod, NodeNames& touched) {
  if (!pod.node.empty() || pod.phase == Phase::kFinished) CloseBookingsOf(pod.uid, touched);
  if (!AsksForGpu(pod) || pod.phase == Phase::kFinished) return;
  if (HoldsBooking(pod)) {
    tenants_[pod.node].pods.insert(pod.uid);
    touched.insert(pod.node);
  }
  const std::string uid = pod.uid;
  pods_.insert_or_assign(uid, std::move(pod));
}

void Ledger::Erase(const std::string& uid, NodeNames& touched) {
  const auto erased = pods_.extract(uid);
  if (erased.empty() || erased.mapped().node.empty()) return;
  tenants_[erased.mapped().node].pods.erase(uid);
  touched.insert(erased.mapped().node);
}

void Ledger::CloseBookingsOf(const std::string& uid, NodeNames& touched) {
  auto next = bookings_by_uid_.lower_bound({uid, 0});
  while (next != bookings_by_uid_.end() && next->first == uid) Close((next++)->second, touched);
}

void Ledger::Close(BookingId id, NodeNames& touched) {
  const auto closed = bookings_.extract(id);
  if (closed.empty()) return;
  bookings_by_uid_.erase({closed.mapped().uid, id});
  tenants_[closed.mapped().node].bookings.erase(id);
  touched.insert(closed.mapped().node);
}

bool Ledger::IsTenant(const std::string& uid, const Node& node) const {
  const auto tenants = tenants_.find(node.name);
  const auto is_its = [&](BookingId id) { return bookings_.at(id).uid == uid; };
  return tenants != tenants_.end() &&
         (tenants->second.pods.contains(uid) || std::ranges::any_of(tenants->second.bookings, is_its));
}

Ledger::Usage Ledger::Count(const Node& node, const std::string& except_uid) const {
  Usage usage{.booked = Loads(node.cards.size())};
  for (const Pod* pod : PodsOn(node.name)) {
    if (pod->uid == except_uid) continue;
    AddTo(usage.booked, ChargeOf(*pod, node));
    for (const auto& [resource, count] : DevicesOf(pod->request)) usage.devices[resource] += count;
  }
  return usage;
}

void Ledger::Recount(const NodeNames& touched) {
  for (const std::string& name : touched) {
    if (const Tenants& tenants = tenants_[name]; tenants.pods.empty() && tenants.bookings.empty()) {
      tenants_.erase(name);
    }
    const auto entry = nodes_.find(name);
    if (entry == nodes_.end()) continue;
    const Loads before = std::exchange(entry->second.usage, Count(entry->second.node, "")).booked;
    const auto no_lighter = [](Load was, Load is) {
      return is.memory >= was.memory && is.compute >= was.compute;
    };
    if (!std::ranges::equal(before, entry->second.usage.booked, no_lighter)) improved_.insert(name);
  }
}

}  // namespace gpuslice
