#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "model/allocation.h"

namespace gpuslice {

// The API server's resourceVersion of a list or an event; 0 when unknown.
using Revision = std::uint64_t;

// An allocation that is held or reserved for a pod that is not bound yet.
struct Promise {
  enum class Purpose : std::uint8_t {
    // The only purpose of a hold. kube-scheduler binds asynchronously, so the next pod's filter can come
    // before the last pod's bind. The node that a pod will most likely get is held for it for a moment.
    kBind,
    // The pod has been requeued for this room. Without it, kube-scheduler could give the room to a less
    // important pod first, and that pod would be evicted.
    kRequeue,
    // Pods are evicted or moved for it, or a node has been added. Without it, a victim's replacement would
    // take the room.
    kEviction,
    // kube-scheduler has chosen the node, and waits for the pod's volume before it binds.
    kVolume,
    // Its whole gang has found room, and its members are on their way to their binds.
    kGang,
    // It fits nowhere. The cards are still taken, and what their pods leave is not to go to pods that would
    // overtake it for ever.
    kWait,
    // A running pod is evicted to move it here. Its replacement does not exist yet, so the owner is a copy of
    // that pod under MoveUid. The room is for any other pod of its lineage, and counts against all the rest.
    kMove,
  };

  struct Terms {
    Purpose purpose = Purpose::kRequeue;
    std::chrono::steady_clock::time_point expires;
    Revision revision = 0;  // The pod's, where the watch may not have shown it yet.

    bool is_borrowing = false;      // The ledger sets it.
    bool holds_off_equals = false;  // For kWait.

    std::string heir;  // For kMove, the UID of the last pod that was booked in its place.

    // The UIDs of the pods that must end first or, for kMove, of the pod that is moved.
    std::vector<std::string> awaited;
    // The rest is for kEviction.
    bool is_nominated = false;    // kube-scheduler evicts them, and keeps their CPU and memory for the pod.
    bool is_interrupted = false;  // An eviction failed, so the rest must be planned again.
    int samples_missed = 0;
  };

  Allocation allocation;
  Terms terms;  // The scheduler may change any but the purpose, and a hold's expiry.
};

inline std::string MoveUid(const std::string& uid) { return "move/" + uid; }

inline Allocation::State StateFor(Promise::Purpose purpose) {
  return purpose == Promise::Purpose::kBind ? Allocation::State::kHeld : Allocation::State::kReserved;
}

// Which promises to other pods count against a pod. A volume's, a gang's and a move's always do, and an
// eviction's against every pod that is no more important. A pod that would borrow is less important than any
// pod of another namespace, whatever their priorities.
struct PromiseScope {
  // Filter is unauthenticated and judges any pod that it is sent, so only the hold of a pod that the ledger
  // shows unbound can get another refused. For ranking, one that is newer than the ledger counts too: in a
  // burst kube-scheduler may be ahead of our watch, and every pod would be sent to the same best gap.
  enum class Holds : std::uint8_t { kNone, kOfKnownPods, kOfLikelyPods };
  // Whom a requeued pod's reservation counts against.
  enum class Requeues : std::uint8_t { kNobody, kLessImportant, kNoMoreImportant };

  Holds holds = Holds::kNone;
  Requeues requeues = Requeues::kNobody;
};

// The ledger's promises, by owner, node and namespace. A pod has one hold and one reservation at most.
class Promises {
 public:
  using List = std::span<const Promise* const>;

  void Put(Promise promise);  // In place of its owner's promise of the same state.
  // It returns what it has dropped.
  std::optional<Promise> Drop(const std::string& uid, Allocation::State state);
  // After the node has changed.
  void ResolveOn(const Node& node);

  [[nodiscard]] Promise* Find(const std::string& uid, Allocation::State state);
  [[nodiscard]] const Promise* Find(const std::string& uid, Allocation::State state) const {
    const auto found = by_owner_.find({state, uid});
    return found != by_owner_.end() ? &found->second : nullptr;
  }
  [[nodiscard]] List On(const std::string& node) const { return ListIn(by_node_, node); }
  [[nodiscard]] List In(const std::string& ns) const { return ListIn(by_namespace_, ns); }
  [[nodiscard]] auto Nodes() const { return std::views::keys(by_node_); }
  [[nodiscard]] std::vector<std::string> ReservedUids() const;
  // The hold that expires first, or null.
  [[nodiscard]] const Promise* FirstHold() const;

 private:
  using Index = std::map<std::string, std::vector<const Promise*>>;

  static List ListIn(const Index& index, const std::string& key);

  std::map<std::pair<Allocation::State, std::string>, Promise> by_owner_;
  Index by_node_;
  Index by_namespace_;  // Only reservations, since a hold takes no quota.
  std::set<std::pair<std::chrono::steady_clock::time_point, std::string>> holds_by_expiry_;
};

}  // namespace gpuslice
