#pragma once

#include <ranges>
#include <set>
#include <utility>

#include "base/clock.h"
#include "model/ledger.h"

namespace gpuslice::scheduler {

// Room on cards, and in its namespace's quota, that is kept for a pod that is not bound yet.
struct Reservation {
  enum class Kind : std::uint8_t {
    // The pod has been requeued for this room. Without it, kube-scheduler could give the room to a less
    // important pod first, and that pod would be evicted.
    kRequeue,
    // Pods are evicted for it. Without it, a victim's replacement would take the room.
    kEviction,
    // kube-scheduler has chosen the node, and waits for the pod's volume before it binds.
    kVolume,
  };

  // kube-scheduler backs off for up to 10 s.
  static constexpr Duration kRequeueLife = std::chrono::seconds(15);
  // From the last victim's end. A pod that does not come by then has another trouble.
  static constexpr Duration kEvictionLife = std::chrono::seconds(60);
  // kube-scheduler's own default wait for a volume.
  static constexpr Duration kVolumeLife = std::chrono::minutes(10);

  Kind kind = Kind::kRequeue;
  Pod pod;  // It names its node and has a record.
  Time until;
  Ledger::Revision revision = 0;  // The pod's, where the watch may not have shown it yet.

  // The rest is for kEviction.
  std::vector<std::string> awaited;  // The UIDs of the pods that must end first.
  bool is_nominated = false;    // kube-scheduler evicts them, and keeps their CPU and memory for the pod.
  bool is_interrupted = false;  // An eviction failed, so the rest must be planned again.
  int samples_missed = 0;
};

// A pod has one reservation at most. It counts only while the pod waits: once the pod is booked or bound, the
// ledger counts it.
class Reservations {
 public:
  void Put(Reservation reservation);
  void Drop(const std::string& uid);
  // Only if it is of this kind.
  void Drop(const std::string& uid, Reservation::Kind kind);
  [[nodiscard]] Reservation* Find(const std::string& uid);
  [[nodiscard]] std::vector<std::string> Uids() const { return {std::from_range, std::views::keys(by_uid_)}; }

  // A volume's binds every pod, and an eviction's every pod that is no more important. This says whom a
  // requeued pod's binds.
  enum class Requeues : std::uint8_t { kNobody, kLessImportant, kNoMoreImportant };
  // The pods whose reservations on this node bind `pod`.
  [[nodiscard]] std::vector<const Pod*> Against(const Pod& pod, const std::string& node, const Ledger& ledger,
                                                Requeues requeues) const;
  // What the quotas of its namespace leave for `pod`, beside the reservations that bind it.
  [[nodiscard]] std::optional<Allowance> AllowanceFor(const Pod& pod, const Ledger& ledger,
                                                      Requeues requeues) const;

  [[nodiscard]] auto Nodes() const { return std::views::keys(by_node_); }
  // The UIDs of the pods for which others are evicted from this node.
  [[nodiscard]] std::vector<std::string> PreemptorsOn(const std::string& node) const;

  // The nodes and the namespaces in which one has ended since the last call.
  std::set<std::string> TakeFreedNodes() { return std::exchange(freed_nodes_, {}); }
  std::set<std::string> TakeFreedNamespaces() { return std::exchange(freed_namespaces_, {}); }

 private:
  using Index = std::map<std::string, std::vector<const Reservation*>>;
  [[nodiscard]] static std::vector<const Pod*> Binding(const Index& index, const std::string& key,
                                                       const Pod& pod, const Ledger& ledger,
                                                       Requeues requeues);

  std::map<std::string, Reservation> by_uid_;
  Index by_node_;
  Index by_namespace_;
  std::set<std::string> freed_nodes_;
  std::set<std::string> freed_namespaces_;
};

}  // namespace gpuslice::scheduler
