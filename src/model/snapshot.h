#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/node_info.h"
#include "model/quota.h"

namespace gpuslice {

// The cluster's nodes with their allocations, and each quota's running total. The ledger keeps the present in
// one. Planners ask what if on a fork of that: they add and remove allocations, and roll back.
//
// A fork costs one pointer for each node. The two sides share a node until one of them changes it, and then
// that side gets a copy. So each side may be used on a thread of its own with no lock.
//
// One snapshot is not thread-safe, and Fork counts as a change. Pointers that it returns last until its next
// change.
class Snapshot {
 public:
  Snapshot();
  Snapshot(Snapshot&&) = default;
  Snapshot& operator=(Snapshot&&) = default;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot() = default;

  [[nodiscard]] Snapshot Fork() const;

  // The pod names a node of the snapshot, and has a record.
  void Add(Owner owner, Allocation::State state);
  // From one node, which need not be known.
  void Remove(std::string_view node, absl::FunctionRef<bool(const Allocation&)> goes);

  // RollBack undoes every Add and Remove since that checkpoint, and can be repeated. It voids later
  // checkpoints. Nodes and quotas must not change in between.
  struct Checkpoint {
    std::size_t changes = 0;
  };
  [[nodiscard]] Checkpoint SetCheckpoint();
  void RollBack(Checkpoint checkpoint);

  // A node that is known keeps its number, and its allocations are resolved again.
  void PutNode(Node node);
  void RemoveNode(std::string_view name);  // With its allocations.
  void SetQuotas(Quotas quotas);

  [[nodiscard]] const NodeInfo* FindNodeInfo(std::string_view node) const;
  [[nodiscard]] const NodeInfo* NodeInfoNumbered(std::size_t number) const {
    return number < nodes_.size() ? nodes_[number].get() : nullptr;
  }
  [[nodiscard]] std::size_t NumbersInUse() const { return nodes_.size(); }  // Every number is below it.
  [[nodiscard]] std::size_t NodeCount() const { return index_->numbers.size(); }
  // Calls `visit` with each node's position and its NodeInfo or null, in order. Thousands of those do not fit
  // the processor's cache, so it fetches them ahead.
  void ForEachNodeInfo(std::span<const std::string_view> nodes,
                       absl::FunctionRef<void(std::size_t, const NodeInfo*)> visit) const;
  void ForEachNodeInfo(absl::FunctionRef<void(const NodeInfo&)> visit) const;  // By number.
  [[nodiscard]] std::vector<const NodeInfo*> NodeInfos() const;                // By name.
  [[nodiscard]] std::vector<std::size_t> NodeNumbers() const;

  // Each class with how many nodes are of it. The count of changes goes up when a class comes or goes.
  struct ByValue {
    bool operator()(const std::shared_ptr<const Node>& a, const std::shared_ptr<const Node>& b) const {
      return *a < *b;
    }
  };
  using Classes = std::map<std::shared_ptr<const Node>, int, ByValue>;
  [[nodiscard]] const Classes& NodeClasses() const { return index_->classes; }
  [[nodiscard]] std::uint64_t NodeClassChanges() const { return index_->class_changes; }

  [[nodiscard]] const Quotas& quotas() const { return *quotas_; }
  // None if the namespace has no quota. It costs the same however many pods the namespace has.
  [[nodiscard]] std::optional<Allowance> AllowanceIn(const std::string& ns) const;
  // The same with only the limits whose scope has the pod.
  [[nodiscard]] std::optional<Allowance> AllowanceOf(const Pod& pod) const;
  [[nodiscard]] bool Lends(const std::string& ns) const;
  // The least that the request would count as in a quota, on any node.
  [[nodiscard]] QuotaUse LeastUseOf(const Request& request) const;

 private:
  // What changes only with the nodes themselves.
  struct Index {
    std::uint64_t writer = 0;
    absl::flat_hash_map<std::string, std::size_t> numbers;
    std::vector<std::size_t> free_numbers;
    Classes classes;
    std::uint64_t class_changes = 0;
  };

  Snapshot(const Snapshot&) = default;

  // These two copy what a fork or a checkpoint may still read.
  NodeInfo& Edit(std::size_t number);
  Index& EditIndex();
  void LeaveClass(const std::shared_ptr<const Node>& node_class);
  void Charge(const Allocation& allocation, const Node& node);
  void Refund(const Allocation& allocation, const Node& node);
  void ChargeAll(const NodeInfo& info);
  void RefundAll(const NodeInfo& info);

  mutable std::uint64_t writer_ = 0;              // No other snapshot has ever had it.
  std::vector<std::shared_ptr<NodeInfo>> nodes_;  // By number. Null at the free ones.
  std::shared_ptr<Index> index_;
  std::shared_ptr<const Quotas> quotas_;
  absl::flat_hash_map<std::string, UseByClass> quota_use_;  // For each namespace that has a quota.
  bool has_checkpoint_ = false;
  std::vector<std::shared_ptr<NodeInfo>> replaced_;  // Since the first checkpoint, oldest first.
};

}  // namespace gpuslice
