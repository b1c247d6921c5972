#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "model/occupancy.h"
#include "model/quota.h"

namespace gpuslice {

// A node as the ledger has it.
struct NodeInfo {
  const Node* node_class = nullptr;  // One object for all the nodes of a node class.
  std::size_t digest = 0;            // Of `occupancy`.
  Occupancy occupancy;
  Node node;
  std::uint64_t list = 0;  // The last that it was seen in or after.
  std::size_t number = 0;  // Small, and its own while the node is known.
  // Of its GPU pods. One that is ending counts as the lowest there is.
  std::int32_t lowest_priority = std::numeric_limits<std::int32_t>::max();
};

// What is booked on every card of the cluster, and on its node's CPU and memory. A node's figures are counted
// afresh from its pods whenever one changes or goes, and never subtracted from, so an event that comes twice
// or not at all cannot skew them.
//
// A bind books before the API server shows it. Such a booking is open until
//   - the pod is shown bound, finished or removed: its own record, or nothing, counts from then on; or
//   - the caller releases it, knowing that the write did not happen or that the pod is gone.
// A list that lacks the pod closes nothing, because the list may be older than the pod.
//
// Not thread-safe. Pointers that it returns last until its next change.
class Ledger {
 public:
  using BookingId = std::uint64_t;
  // The API server's resourceVersion of a list or an event; 0 when unknown.
  using Revision = std::uint64_t;

  Ledger() = default;
  Ledger(Ledger&&) = default;  // It points into itself, so it cannot be copied.
  Ledger& operator=(Ledger&&) = default;
  ~Ledger() = default;

  // A list is taken in one object at a time, so that it is never held beside the last. Until it ends, what it
  // lacks still counts. One that is begun again starts afresh.
  void BeginNodeList() { ++node_list_; }
  void EndNodeList();
  void ReplaceNodes(std::vector<Node> nodes);  // A whole list.
  void PutNode(Node node);
  void RemoveNode(const std::string& name);
  // The cards that are closed to new pods, by node. It replaces the last such list, and outlives the nodes.
  using Withdrawals = std::map<std::string, std::vector<std::string>>;
  void Withdraw(Withdrawals withdrawals);

  // A namespace with a quota has a running total, so its allowance costs the same however many pods it has.
  void SetQuotas(Quotas quotas);
  // None if the namespace has no quota.
  [[nodiscard]] std::optional<Allowance> AllowanceIn(const std::string& ns) const;
  // The same, with the pod's own bookings not counted against it.
  [[nodiscard]] std::optional<Allowance> AllowanceFor(const Pod& pod) const;

  // A listed pod has revision 0.
  void BeginPodList();
  void EndPodList(Revision revision);
  void ReplacePods(std::vector<Pod> pods, Revision revision);
  void PutPod(Pod pod, Revision revision);
  void RemovePod(const std::string& uid, Revision revision);

  // Whether it has heard of everything up to this revision.
  [[nodiscard]] bool HasReached(Revision revision) const { return revision <= revision_; }

  // `pod` names its node and has a record. A pod can have several open bookings, of which one at most lands.
  // A pod that has been seen bound meanwhile gets 0, which is never open: no later event would close its
  // booking.
  BookingId Book(Pod pod);
  void Release(BookingId id);  // Safe to repeat.
  [[nodiscard]] bool IsOpen(BookingId id) const { return bookings_.contains(id); }

  [[nodiscard]] const NodeInfo* FindNodeInfo(std::string_view node) const;
  [[nodiscard]] const NodeInfo* NodeInfoNumbered(std::size_t number) const {
    return number < numbered_.size() ? numbered_[number] : nullptr;
  }
  [[nodiscard]] std::size_t NumbersInUse() const { return numbered_.size(); }  // Every number is below it.
  // Calls `visit` with each node's position and its NodeInfo or null, in order. Thousands of those do not
  // fit the processor's cache, so it fetches them ahead.
  void ForEachNodeInfo(std::span<const std::string_view> nodes,
                       absl::FunctionRef<void(std::size_t, const NodeInfo*)> visit) const;
  void ForEachNodeInfo(absl::FunctionRef<void(const NodeInfo&)> visit) const;  // In no order.
  [[nodiscard]] const Node* FindNode(std::string_view name) const;
  // Pods that have finished are not kept.
  [[nodiscard]] const Pod* FindPod(const std::string& uid) const;
  [[nodiscard]] std::vector<const NodeInfo*> NodeInfos() const;  // By name,
  [[nodiscard]] std::vector<const Node*> Nodes() const;          // as these are.
  [[nodiscard]] std::size_t NodeCount() const { return infos_.size(); }
  // Each node class with how many nodes are of it. The count of changes goes up when one comes or goes.
  [[nodiscard]] const std::map<Node, int>& NodeClasses() const { return node_classes_; }
  [[nodiscard]] std::uint64_t NodeClassChanges() const { return node_class_changes_; }
  // Bound pods and open bookings, in no order.
  [[nodiscard]] std::span<const Pod* const> PodsOn(std::string_view node) const;
  // The GPU pods that are neither bound nor booked, in no order.
  [[nodiscard]] std::vector<const Pod*> Waiting() const;
  // Whether any GPU pod that is bound or booked has a lower priority.
  [[nodiscard]] bool HasPodBelow(std::int32_t priority) const {
    return !placed_by_priority_.empty() && placed_by_priority_.begin()->first < priority;
  }
  // The nodes that count this pod, as bound or booked.
  [[nodiscard]] std::vector<std::string> NodesOf(const std::string& uid) const;
  // The node's room with the pod left out, so that it never competes with itself.
  [[nodiscard]] Occupancy OccupancyWithout(const std::string& uid, const Node& node) const;

  // The nodes that changed, gained room, or have a GPU pod that became easier to evict, since the last call.
  std::set<std::string> TakeImprovedNodes();
  // The namespaces whose quotas may leave more than at the last call.
  std::set<std::string> TakeImprovedNamespaces();

  struct Turnover {
    std::vector<const Pod*> arrived;  // Those of one list come in the order of their UIDs, which is random.
    std::size_t left = 0;
  };
  // The GPU pods that were first shown, and that went, since the last call. None until a list has ended.
  Turnover TakeTurnover();

 private:
  using NodeNames = std::set<std::string>;
  struct KeptPod {
    Pod pod;
    std::uint64_t list = 0;
  };

  void Update(Node node);
  void Keep(Pod pod, NodeNames& touched);
  void Forget(const std::string& uid, NodeNames& touched);
  void CloseBookingsOf(const std::string& uid, NodeNames& touched);
  void Close(BookingId id, NodeNames& touched);
  void MoveIn(const Pod& pod, const NodeNames& touched);  // Those nodes are about to be counted afresh.
  void MoveOut(const Pod& pod, NodeNames& touched);
  void ChargeQuota(const Pod& placed);
  void RefundQuota(const Pod& placed);
  void ChargeQuotasAfresh(const std::string& node);
  void DropNodeClass(const Node* node_class);
  void Count(NodeInfo& info) const;
  void Recount(const NodeNames& touched);

  absl::node_hash_map<std::string, NodeInfo> infos_;
  std::vector<const NodeInfo*> numbered_;  // Null at the free numbers.
  std::vector<std::size_t> free_numbers_;
  std::map<Node, int> node_classes_;
  absl::node_hash_map<std::string, KeptPod> pods_;
  // By node name, also for nodes that are not known. They point into pods_ and bookings_.
  absl::flat_hash_map<std::string, std::vector<const Pod*>> pods_on_;
  absl::flat_hash_set<const Pod*> unbound_;         // Those that ask for a GPU.
  std::map<std::int32_t, int> placed_by_priority_;  // GPU pods that are bound or booked.
  Quotas quotas_;
  // What each pod of a namespace with a quota has added to that namespace's total, and is taken off it again.
  absl::flat_hash_map<const Pod*, QuotaUse> quota_use_by_pod_;
  absl::flat_hash_map<std::string, QuotaUse> quota_use_by_namespace_;
  std::map<BookingId, Pod> bookings_;
  std::set<std::pair<std::string, BookingId>> bookings_by_uid_;
  Withdrawals withdrawals_;
  NodeNames improved_;
  std::set<std::string> improved_namespaces_;
  std::vector<std::string> arrived_;
  std::size_t left_ = 0;
  Revision revision_ = 0;
  std::uint64_t node_list_ = 0;
  std::uint64_t pod_list_ = 0;
  bool is_listing_pods_ = false;
  BookingId last_booking_ = 0;
  std::uint64_t node_class_changes_ = 0;
};

}  // namespace gpuslice
