#include "model/ledger.h"

#include <array>
#include <ranges>
#include <utility>

namespace gpuslice {
namespace {

// The agent moves a pod only before it starts, so the record that it starts with is believed afresh.
void KeepFirstRecord(const Pod& was, Pod& now) {
  if (was.node.empty() || !was.record || was.phase != now.phase) return;
  const Placement& first = was.first_record ? *was.first_record : *was.record;
  if (now.record != first) now.first_record = std::make_shared<const Placement>(first);
}

bool BecameEasierToEvict(const Pod& was, const Pod& now) {
  return !was.node.empty() && AsksForGpu(now) &&
         (now.is_ending != was.is_ending || now.labels != was.labels ||
          (was.readiness == Readiness::kReady && now.readiness != Readiness::kReady));
}

void LowerPriority(NodeInfo& info, const Pod& pod) {
  if (!AsksForGpu(pod)) return;
  info.lowest_priority =
      pod.is_ending ? std::numeric_limits<std::int32_t>::min() : std::min(info.lowest_priority, pod.priority);
}

}  // namespace

void Ledger::EndNodeList() {
  std::vector<std::string> missing;
  for (const auto& [name, info] : infos_) {
    if (info.list != node_list_) missing.push_back(name);
  }
  for (const std::string& name : missing) RemoveNode(name);
}

void Ledger::ReplaceNodes(std::vector<Node> nodes) {
  BeginNodeList();
  for (Node& node : nodes) PutNode(std::move(node));
  EndNodeList();
}

void Ledger::PutNode(Node node) {
  const auto [entry, is_new] = infos_.try_emplace(node.name);
  NodeInfo& info = entry->second;
  info.list = node_list_;
  if (is_new) {
    if (free_numbers_.empty()) {
      free_numbers_.push_back(numbered_.size());
      numbered_.push_back(nullptr);
    }
    info.number = free_numbers_.back();
    free_numbers_.pop_back();
    numbered_[info.number] = &info;
  }
  Update(std::move(node));
}

void Ledger::Update(Node node) {
  for (Card& card : node.cards) card.withdrawn = false;
  if (const auto withdrawn = withdrawals_.find(node.name); withdrawn != withdrawals_.end()) {
    for (const std::string& id : withdrawn->second) {
      if (const auto card = FindCard(node, id)) node.cards[*card].withdrawn = true;
    }
  }
  NodeInfo& info = infos_[node.name];
  if (info.node_class != nullptr && info.node == node) return;
  improved_.insert(node.name);
  auto& [node_class, nodes] = *node_classes_.try_emplace(NodeClassOf(node)).first;
  if (++nodes == 1) ++node_class_changes_;
  DropNodeClass(std::exchange(info.node_class, &node_class));
  info.node = std::move(node);
  Count(info);
  ChargeQuotasAfresh(info.node.name);
}

void Ledger::RemoveNode(const std::string& name) {
  const auto removed = infos_.extract(name);
  if (!removed) return;
  DropNodeClass(removed.mapped().node_class);
  numbered_[removed.mapped().number] = nullptr;
  free_numbers_.push_back(removed.mapped().number);
  ChargeQuotasAfresh(name);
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
  if (quotas == quotas_) return;
  const Quotas before = std::exchange(quotas_, std::move(quotas));
  for (const auto& [ns, quota] : before) improved_namespaces_.insert(ns);
  if (std::ranges::equal(std::views::keys(before), std::views::keys(quotas_))) return;
  quota_use_by_pod_.clear();
  quota_use_by_namespace_.clear();
  for (const auto& [node, pods] : pods_on_) {
    for (const Pod* pod : pods) ChargeQuota(*pod);
  }
}

std::optional<Allowance> Ledger::AllowanceIn(const std::string& ns) const {
  const auto quota = quotas_.find(ns);
  if (quota == quotas_.end()) return std::nullopt;
  const auto used = quota_use_by_namespace_.find(ns);
  return Allowance{.limits = quota->second.limits,
                   .used = used != quota_use_by_namespace_.end() ? used->second : QuotaUse()};
}

std::optional<Allowance> Ledger::AllowanceFor(const Pod& pod) const {
  std::optional<Allowance> allowance = AllowanceIn(pod.ns);
  if (!allowance || pod.uid.empty()) return allowance;
  const std::vector<std::string> nodes = NodesOf(pod.uid);
  for (const std::string& node : NodeNames(nodes.begin(), nodes.end())) {
    for (const Pod* own : PodsOn(node)) {
      const auto use = quota_use_by_pod_.find(own);
      if (own->uid == pod.uid && own->ns == pod.ns && use != quota_use_by_pod_.end())
        allowance->used -= use->second;
    }
  }
  return allowance;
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
    if (kept.list != pod_list_) missing.push_back(uid);
  }
  NodeNames touched;
  for (const std::string& uid : missing) Forget(uid, touched);
  Recount(touched);
}

void Ledger::ReplacePods(std::vector<Pod> pods, Revision revision) {
  BeginPodList();
  for (Pod& pod : pods) PutPod(std::move(pod), 0);
  EndPodList(revision);
}

void Ledger::PutPod(Pod pod, Revision revision) {
  revision_ = std::max(revision_, revision);
  NodeNames touched;
  Keep(std::move(pod), touched);
  Recount(touched);
}

void Ledger::RemovePod(const std::string& uid, Revision revision) {
  revision_ = std::max(revision_, revision);
  NodeNames touched;
  CloseBookingsOf(uid, touched);
  Forget(uid, touched);
  Recount(touched);
}

Ledger::BookingId Ledger::Book(Pod pod) {
  if (const Pod* seen = FindPod(pod.uid); seen != nullptr && !seen->node.empty()) return 0;
  const BookingId id = ++last_booking_;
  bookings_by_uid_.emplace(pod.uid, id);
  MoveIn(bookings_.emplace(id, std::move(pod)).first->second, {});
  return id;
}

void Ledger::Release(BookingId id) {
  NodeNames touched;
  Close(id, touched);
  Recount(touched);
}

const NodeInfo* Ledger::FindNodeInfo(std::string_view node) const {
  const auto found = infos_.find(node);
  return found != infos_.end() ? &found->second : nullptr;
}

void Ledger::ForEachNodeInfo(std::span<const std::string_view> nodes,
                             absl::FunctionRef<void(std::size_t, const NodeInfo*)> visit) const {
  constexpr std::size_t kCacheLine = 64;
  std::array<const NodeInfo*, 32> batch{};
  for (std::size_t first = 0; first < nodes.size(); first += batch.size()) {
    const std::size_t count = std::min(batch.size(), nodes.size() - first);
    for (std::size_t i = 0; i < count; ++i) {
      batch[i] = FindNodeInfo(nodes[first + i]);
      for (std::size_t offset = 0; batch[i] != nullptr && offset < sizeof(Occupancy) + kCacheLine;
           offset += kCacheLine) {
        __builtin_prefetch(reinterpret_cast<const char*>(batch[i]) + offset);
      }
    }
    for (std::size_t i = 0; i < count; ++i) visit(first + i, batch[i]);
  }
}

void Ledger::ForEachNodeInfo(absl::FunctionRef<void(const NodeInfo&)> visit) const {
  for (const auto& [name, info] : infos_) visit(info);
}

const Node* Ledger::FindNode(std::string_view name) const {
  const NodeInfo* info = FindNodeInfo(name);
  return info != nullptr ? &info->node : nullptr;
}

const Pod* Ledger::FindPod(const std::string& uid) const {
  const auto found = pods_.find(uid);
  return found != pods_.end() ? &found->second.pod : nullptr;
}

std::vector<const NodeInfo*> Ledger::NodeInfos() const {
  std::vector<const NodeInfo*> infos;
  infos.reserve(infos_.size());
  for (const auto& [name, info] : infos_) infos.push_back(&info);
  std::ranges::sort(infos, {}, [](const NodeInfo* info) { return std::string_view(info->node.name); });
  return infos;
}

std::vector<const Node*> Ledger::Nodes() const {
  std::vector<const Node*> nodes;
  nodes.reserve(infos_.size());
  for (const NodeInfo* info : NodeInfos()) nodes.push_back(&info->node);
  return nodes;
}

std::span<const Pod* const> Ledger::PodsOn(std::string_view node) const {
  const auto pods = pods_on_.find(node);
  return pods != pods_on_.end() ? pods->second : std::span<const Pod* const>();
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
    nodes.push_back(bookings_.at(next->second).node);
  }
  return nodes;
}

Occupancy Ledger::OccupancyWithout(const std::string& uid, const Node& node) const {
  Occupancy occupancy = EmptyOccupancy(node);
  for (const Pod* pod : PodsOn(node.name)) {
    if (uid.empty() || pod->uid != uid) Occupy(occupancy, *pod, node);
  }
  return occupancy;
}

std::set<std::string> Ledger::TakeImprovedNodes() { return std::exchange(improved_, {}); }

std::set<std::string> Ledger::TakeImprovedNamespaces() { return std::exchange(improved_namespaces_, {}); }

Ledger::Turnover Ledger::TakeTurnover() {
  if (is_listing_pods_) return {};
  Turnover turnover{.left = std::exchange(left_, 0)};
  for (const std::string& uid : std::exchange(arrived_, {})) {
    if (const Pod* pod = FindPod(uid)) turnover.arrived.push_back(pod);
  }
  return turnover;
}

void Ledger::Keep(Pod pod, NodeNames& touched) {
  if (!pod.node.empty() || pod.phase == Phase::kFinished) CloseBookingsOf(pod.uid, touched);
  if (pod.phase == Phase::kFinished) {
    Forget(pod.uid, touched);
    return;
  }
  const auto [entry, is_new] = pods_.try_emplace(pod.uid);
  if (is_new && AsksForGpu(pod)) arrived_.push_back(pod.uid);
  KeepFirstRecord(entry->second.pod, pod);
  if (BecameEasierToEvict(entry->second.pod, pod)) improved_.insert(pod.node);
  MoveOut(entry->second.pod, touched);
  entry->second = {.pod = std::move(pod), .list = pod_list_};
  MoveIn(entry->second.pod, touched);
}

void Ledger::Forget(const std::string& uid, NodeNames& touched) {
  const auto found = pods_.find(uid);
  if (found == pods_.end()) return;
  if (AsksForGpu(found->second.pod)) ++left_;
  MoveOut(found->second.pod, touched);
  pods_.erase(found);
}

void Ledger::CloseBookingsOf(const std::string& uid, NodeNames& touched) {
  auto next = bookings_by_uid_.lower_bound({uid, 0});
  while (next != bookings_by_uid_.end() && next->first == uid) Close((next++)->second, touched);
}

void Ledger::Close(BookingId id, NodeNames& touched) {
  const auto found = bookings_.find(id);
  if (found == bookings_.end()) return;
  bookings_by_uid_.erase({found->second.uid, id});
  MoveOut(found->second, touched);
  bookings_.erase(found);
}

void Ledger::MoveIn(const Pod& pod, const NodeNames& touched) {
  if (pod.node.empty() && AsksForGpu(pod)) unbound_.insert(&pod);
  if (pod.node.empty()) return;
  pods_on_[pod.node].push_back(&pod);
  if (AsksForGpu(pod)) ++placed_by_priority_[pod.priority];
  ChargeQuota(pod);
  const auto entry = infos_.find(pod.node);
  if (entry == infos_.end() || touched.contains(pod.node)) return;
  Occupy(entry->second.occupancy, pod, entry->second.node);
  entry->second.digest = DigestOf(entry->second.occupancy);
  LowerPriority(entry->second, pod);
}

void Ledger::MoveOut(const Pod& pod, NodeNames& touched) {
  unbound_.erase(&pod);
  if (pod.node.empty()) return;
  std::vector<const Pod*>& pods = pods_on_[pod.node];
  std::erase(pods, &pod);
  if (pods.empty()) pods_on_.erase(pod.node);
  touched.insert(pod.node);
  if (!AsksForGpu(pod)) return;
  RefundQuota(pod);
  if (--placed_by_priority_[pod.priority] == 0) placed_by_priority_.erase(pod.priority);
}

void Ledger::ChargeQuota(const Pod& placed) {
  const Node* node = AsksForGpu(placed) && quotas_.contains(placed.ns) ? FindNode(placed.node) : nullptr;
  if (node == nullptr) return;
  const QuotaUse use = QuotaUseOf(placed, *node);
  quota_use_by_pod_[&placed] = use;
  quota_use_by_namespace_[placed.ns] += use;
}

void Ledger::RefundQuota(const Pod& placed) {
  const auto charged = quota_use_by_pod_.extract(&placed);
  if (!charged) return;
  quota_use_by_namespace_[placed.ns] -= charged.mapped();
  improved_namespaces_.insert(placed.ns);
}

void Ledger::ChargeQuotasAfresh(const std::string& node) {
  for (const Pod* pod : PodsOn(node)) {
    RefundQuota(*pod);
    ChargeQuota(*pod);
  }
}

void Ledger::DropNodeClass(const Node* node_class) {
  if (node_class == nullptr) return;
  const auto found = node_classes_.find(*node_class);
  if (--found->second > 0) return;
  node_classes_.erase(found);
  ++node_class_changes_;
}

void Ledger::Count(NodeInfo& info) const {
  info.occupancy = OccupancyWithout("", info.node);
  info.digest = DigestOf(info.occupancy);
  info.lowest_priority = std::numeric_limits<std::int32_t>::max();
  for (const Pod* pod : PodsOn(info.node.name)) LowerPriority(info, *pod);
}

void Ledger::Recount(const NodeNames& touched) {
  for (const std::string& name : touched) {
    const auto entry = infos_.find(name);
    if (entry == infos_.end()) continue;
    const Occupancy before = entry->second.occupancy;
    Count(entry->second);
    const Occupancy& occupancy = entry->second.occupancy;
    const auto no_lighter = [](Load was, Load is) {
      return is.memory >= was.memory && is.compute >= was.compute;
    };
    const bool gained_host = !occupancy.booked.empty() && !Covers(before.free, occupancy.free);
    if (gained_host || !std::ranges::equal(before.booked, occupancy.booked, no_lighter))
      improved_.insert(name);
  }
}

}  // namespace gpuslice
