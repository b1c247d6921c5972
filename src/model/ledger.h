#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/charge.h"

namespace gpuslice {

// What is booked on every card of the cluster. A node's figures are counted afresh from its pods at each
// change, never kept as running totals, so an event that comes twice or not at all cannot skew them.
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

  void ReplaceNodes(std::vector<Node> nodes);
  void PutNode(Node node);
  void RemoveNode(const std::string& name);
  // The cards that are closed to new pods, by node. It replaces the last such list, and outlives the nodes.
  using Withdrawals = std::map<std::string, std::vector<std::string>>;
  void Withdraw(Withdrawals withdrawals);

  // An event that is older than the last list or event is a repeat, and is dropped.
  void ReplacePods(std::vector<Pod> pods, Revision revision);
  void PutPod(Pod pod, Revision revision);
  void RemovePod(const std::string& uid, Revision revision);

  // `pod` names its node and has a record. A pod can have several open bookings, of which one at most lands.
  BookingId Book(Pod pod);
  void Release(BookingId id);  // Safe to repeat.
  [[nodiscard]] bool IsOpen(BookingId id) const { return bookings_.contains(id); }

  [[nodiscard]] const Node* FindNode(const std::string& name) const;
  // Only pods that ask for a GPU and have not finished are kept.
  [[nodiscard]] const Pod* FindPod(const std::string& uid) const;
  [[nodiscard]] std::vector<const Node*> Nodes() const;  // By name.
  // Bound pods and open bookings, in no order.
  [[nodiscard]] std::vector<const Pod*> PodsOn(const std::string& node) const;
  // `node` came from this ledger. The pod `except_uid` is left out, so that it never competes with itself.
  [[nodiscard]] Loads BookedOn(const Node& node, const std::string& except_uid = "") const;

  // The same for the kubelet's devices.
  [[nodiscard]] std::int64_t DevicesTakenOn(const Node& node, const std::string& resource,
                                            const std::string& except_uid) const;

  // The nodes that changed or gained room since the last call.
  std::set<std::string> TakeImprovedNodes();

 private:
  struct Tenants {
    std::set<std::string> pods;
    std::set<BookingId> bookings;
  };
  struct Usage {
    Loads booked;
    Counts devices;
  };
  struct CountedNode {
    Node node;
    Usage usage;
  };
  using NodeNames = std::set<std::string>;

  bool Advance(Revision revision);
  void Insert(Pod pod, NodeNames& touched);
  void Erase(const std::string& uid, NodeNames& touched);
  void CloseBookingsOf(const std::string& uid, NodeNames& touched);
  void Close(BookingId id, NodeNames& touched);
  [[nodiscard]] bool IsTenant(const std::string& uid, const Node& node) const;
  [[nodiscard]] Usage Count(const Node& node, const std::string& except_uid) const;
  void Recount(const NodeNames& touched);

  std::unordered_map<std::string, CountedNode> nodes_;
  std::unordered_map<std::string, Pod> pods_;
  std::unordered_map<std::string, Tenants> tenants_;  // By node name, also for nodes that are not known.
  std::map<BookingId, Pod> bookings_;
  std::set<std::pair<std::string, BookingId>> bookings_by_uid_;
  Withdrawals withdrawals_;
  NodeNames improved_;
  Revision revision_ = 0;
  BookingId last_booking_ = 0;
};

}  // namespace gpuslice
