#include "model/snapshot.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "model/isolation.h"

namespace gpuslice {
namespace {

std::uint64_t NewWriter() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

Snapshot::Snapshot()
    : writer_(NewWriter()), index_(std::make_shared<Index>()), quotas_(std::make_shared<const Quotas>()) {}

Snapshot Snapshot::Fork() const {
  Snapshot fork(*this);
  fork.has_checkpoint_ = false;
  fork.replaced_.clear();
  fork.writer_ = NewWriter();
  writer_ = NewWriter();
  return fork;
}

void Snapshot::Add(Owner owner, Allocation::State state) {
  NodeInfo& info = Edit(index_->numbers.at(owner.pod().node));
  Allocation allocation = Allocate(std::move(owner), state, info.node);
  Charge(allocation, info.node);
  AddAllocation(info, std::move(allocation));
}

void Snapshot::Remove(std::string_view node, absl::FunctionRef<bool(const Allocation&)> goes) {
  const NodeInfo* found = FindNodeInfo(node);
  if (found == nullptr || std::ranges::none_of(found->allocations, goes)) return;
  NodeInfo& info = Edit(found->number);
  for (const Allocation& allocation : info.allocations) {
    if (goes(allocation)) Refund(allocation, info.node);
  }
  std::erase_if(info.allocations, goes);
  Recount(info);
}

Snapshot::Checkpoint Snapshot::SetCheckpoint() {
  has_checkpoint_ = true;
  writer_ = NewWriter();
  return {.changes = replaced_.size()};
}

void Snapshot::RollBack(Checkpoint checkpoint) {
  for (; replaced_.size() > checkpoint.changes; replaced_.pop_back()) {
    std::shared_ptr<NodeInfo>& slot = nodes_[replaced_.back()->number];
    RefundAll(*slot);
    slot = replaced_.back();
    ChargeAll(*slot);
  }
}

void Snapshot::PutNode(Node node) {
  Index& index = EditIndex();
  const auto [entry, is_new] = index.numbers.try_emplace(node.name, nodes_.size());
  if (is_new && !index.free_numbers.empty()) {
    entry->second = index.free_numbers.back();
    index.free_numbers.pop_back();
  }
  const std::size_t number = entry->second;
  if (number == nodes_.size()) nodes_.emplace_back();
  if (is_new) nodes_[number] = std::make_shared<NodeInfo>(NodeInfo{.number = number, .writer = writer_});

  NodeInfo& info = Edit(number);
  auto& [node_class, nodes] =
      *index.classes.try_emplace(std::make_shared<const Node>(NodeClassOf(node))).first;
  if (++nodes == 1) ++index.class_changes;
  LeaveClass(std::exchange(info.node_class, node_class));

  RefundAll(info);
  info.node = std::move(node);
  for (Allocation& allocation : info.allocations)
    allocation = Allocate(allocation.owner, allocation.state, info.node);
  ChargeAll(info);
  Recount(info);
}

void Snapshot::RemoveNode(std::string_view name) {
  const NodeInfo* found = FindNodeInfo(name);
  if (found == nullptr) return;
  const std::shared_ptr<NodeInfo> removed = std::exchange(nodes_[found->number], nullptr);
  RefundAll(*removed);
  LeaveClass(removed->node_class);
  EditIndex().numbers.erase(removed->node.name);
  EditIndex().free_numbers.push_back(removed->number);
}

void Snapshot::SetQuotas(Quotas quotas) {
  const bool has_same_namespaces = std::ranges::equal(std::views::keys(quotas), std::views::keys(*quotas_));
  quotas_ = std::make_shared<const Quotas>(std::move(quotas));
  if (has_same_namespaces) return;
  // Not clear(), after which ASan takes Abseil's own reuse of the slots for an error.
  quota_use_ = decltype(quota_use_)(quotas_->size());
  for (const auto& [ns, quota] : *quotas_) quota_use_.try_emplace(ns);
  ForEachNodeInfo([&](const NodeInfo& info) { ChargeAll(info); });
}

const NodeInfo* Snapshot::FindNodeInfo(std::string_view node) const {
  const auto found = index_->numbers.find(node);
  return found != index_->numbers.end() ? nodes_[found->second].get() : nullptr;
}

void Snapshot::ForEachNodeInfo(std::span<const std::string_view> nodes,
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

void Snapshot::ForEachNodeInfo(absl::FunctionRef<void(const NodeInfo&)> visit) const {
  for (const std::shared_ptr<NodeInfo>& info : nodes_) {
    if (info) visit(*info);
  }
}

std::vector<const NodeInfo*> Snapshot::NodeInfos() const {
  std::vector<const NodeInfo*> infos;
  infos.reserve(NodeCount());
  ForEachNodeInfo([&](const NodeInfo& info) { infos.push_back(&info); });
  std::ranges::sort(infos, {}, [](const NodeInfo* info) { return std::string_view(info->node.name); });
  return infos;
}

std::vector<std::size_t> Snapshot::NodeNumbers() const {
  std::vector<std::size_t> numbers;
  for (std::size_t number = 0; number < nodes_.size(); ++number) {
    if (nodes_[number]) numbers.push_back(number);
  }
  return numbers;
}

std::optional<Allowance> Snapshot::AllowanceIn(const std::string& ns) const {
  const auto quota = quotas_->find(ns);
  if (quota == quotas_->end()) return std::nullopt;
  Allowance allowance;
  for (const QuotaLimit& limit : quota->second.limits) allowance.Include(limit, quota_use_.at(ns));
  return allowance;
}

std::optional<Allowance> Snapshot::AllowanceOf(const Pod& pod) const {
  std::optional<Allowance> allowance = AllowanceIn(pod.ns);
  if (!allowance) return allowance;
  std::erase_if(allowance->entries,
                [&](const Allowance::Entry& it) { return !it.limit.Covers(pod.priority_class.view()); });
  return allowance->entries.empty() ? std::nullopt : allowance;
}

bool Snapshot::Lends(const std::string& ns) const {
  const auto quota = quotas_->find(ns);
  return quota != quotas_->end() && quota->second.Lends();
}

QuotaUse Snapshot::LeastUseOf(const Request& request) const {
  std::optional<QuotaUse> least;
  for (const auto& [node_class, nodes] : NodeClasses()) {
    if (!HasCardsToCount(request, *node_class)) continue;
    const QuotaUse use = LeastQuotaUse(request, *node_class);
    least = Smaller(least.value_or(use), use);
  }
  return least.value_or(QuotaUse());
}

NodeInfo& Snapshot::Edit(std::size_t number) {
  std::shared_ptr<NodeInfo>& slot = nodes_[number];
  if (slot->writer == writer_) return *slot;
  if (has_checkpoint_) replaced_.push_back(slot);
  slot = std::make_shared<NodeInfo>(*slot);
  slot->writer = writer_;
  return *slot;
}

Snapshot::Index& Snapshot::EditIndex() {
  if (index_->writer == writer_) return *index_;
  index_ = std::make_shared<Index>(*index_);
  index_->writer = writer_;
  return *index_;
}

void Snapshot::LeaveClass(const std::shared_ptr<const Node>& node_class) {
  if (!node_class) return;
  Index& index = EditIndex();
  const auto found = index.classes.find(node_class);
  if (--found->second > 0) return;
  index.classes.erase(found);
  ++index.class_changes;
}

void Snapshot::Charge(const Allocation& allocation, const Node& node) {
  const auto total =
      AsksForGpu(allocation.owner.pod()) ? quota_use_.find(allocation.owner.ns()) : quota_use_.end();
  if (total != quota_use_.end())
    total->second[std::string(allocation.owner.pod().priority_class.view())] += QuotaUseOf(allocation, node);
}

void Snapshot::Refund(const Allocation& allocation, const Node& node) {
  const auto total =
      AsksForGpu(allocation.owner.pod()) ? quota_use_.find(allocation.owner.ns()) : quota_use_.end();
  if (total != quota_use_.end())
    total->second[std::string(allocation.owner.pod().priority_class.view())] -= QuotaUseOf(allocation, node);
}

void Snapshot::ChargeAll(const NodeInfo& info) {
  for (const Allocation& allocation : info.allocations) Charge(allocation, info.node);
}

void Snapshot::RefundAll(const NodeInfo& info) {
  for (const Allocation& allocation : info.allocations) Refund(allocation, info.node);
}

}  // namespace gpuslice
