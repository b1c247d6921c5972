#pragma once

#include <functional>
#include <mutex>

#include "agent/grants/claim_grants.h"
#include "api/usage.h"
#include "kube/watcher.h"

namespace gpuslice::agent {

// By UUID, as NVML gives it, for the cards that report it.
using UsedMemory = std::map<std::string, Bytes>;

// What changes too often, or matters too briefly, to be written to the node.
struct CardFigures {
  UsedMemory used;
  std::map<std::string, double> busy;          // By UUID, the part of the time that kernels ran lately.
  std::map<std::string, Time> heard_at;        // By UUID, when NVML gave those two.
  UsedMemory uncounted;                        // The part of `used` that no limiter has counted.
  std::map<std::string, std::int64_t> faults;  // By UUID, how often the card has left service.
};

// As in Node and Card.
struct NodeResizes {
  std::map<std::string, Resize> by_pod;
  std::map<std::string, Share> grown;  // By the card's UUID.
  Share freed;

  friend bool operator==(const NodeResizes&, const NodeResizes&) = default;
};

// The node's cards, its pods as the watch shows them, and their grants, shared between threads.
class NodeState {
 public:
  struct Snapshot {
    Pods pods;
    Grants grants;
    ClaimGrants claims;
  };

  explicit NodeState(Node node, ClaimGrants claims = {})
      : node_(std::move(node)), state_{.claims = std::move(claims)}, cards_now_(node_.cards) {}

  // As the agent started with it.
  [[nodiscard]] const Node& node() const { return node_; }
  // With its cards' present health, cordons and foreign memory, and its resized and idle pods.
  [[nodiscard]] Node NodeNow() const;
  [[nodiscard]] CardFigures Figures() const;
  void SetCardsNow(std::vector<Card> cards, CardFigures figures);

  void SetResizes(NodeResizes resizes);
  void SetIdlePods(std::set<std::string> uids);
  void SetForeignSlices(const std::string& card, SliceMask slices);

  [[nodiscard]] std::vector<GpuTime> GpuTimes() const;
  void SetGpuTimes(std::vector<GpuTime> times);

  [[nodiscard]] bool KnowsPods() const { return knows_pods_; }

  // For a watcher of the node's pods, which must not outlive this.
  kube::Subscriber Subscriber();

  [[nodiscard]] Snapshot Take() const;
  // Grows with every change.
  [[nodiscard]] std::uint64_t Generation() const;

  // Whether some grant from before that time is of a pod that the watch does not show running or waiting.
  [[nodiscard]] bool HasStrayGrants(Time made_before) const;
  // What is known if `list`, which was asked for at that time, is believed before the watch. It ends grants
  // for good, and their pods with them: without its grant, one that a late watch shows waiting would look
  // unserved.
  Snapshot WithList(std::vector<NodePod> list, kube::Revision revision, Time asked);

  void ChangeGrants(const std::function<void(Grants&)>& change);
  void ChangeClaims(const std::function<void(ClaimGrants&)>& change);

 private:
  void Change(const std::function<void()>& change);
  void Reach(kube::Revision revision);
  [[nodiscard]] bool IsOutdated(const Pod& pod) const;
  void DropOutdatedPods();

  const Node node_;
  mutable std::mutex mutex_;
  Snapshot state_;
  kube::Revision revision_ = 0;  // The watch has shown every pod that came by then.
  // By UID, the pods that a list showed to have ended, until the watch has reached that list's revision.
  std::map<std::string, kube::Revision> ended_;
  std::vector<Card> cards_now_;
  CardFigures figures_;
  NodeResizes resizes_;
  std::set<std::string> idle_pods_;
  std::map<std::string, SliceMask> foreign_slices_;  // By UUID.
  std::vector<GpuTime> gpu_times_;
  std::atomic<bool> knows_pods_ = false;
  std::uint64_t generation_ = 0;
};

// One thread's copy of the pods and grants, which is taken again only when they have changed.
class CachedState {
 public:
  explicit CachedState(const NodeState& state) : state_(state) {}

  // Returns whether they had.
  bool Refresh();

  const NodeState::Snapshot& operator*() const { return copy_; }
  const NodeState::Snapshot* operator->() const { return &copy_; }

 private:
  const NodeState& state_;
  std::uint64_t generation_ = 0;
  NodeState::Snapshot copy_;
};

// The UUIDs of the cards that pods have booked, or have by their claims.
std::set<std::string> BusyCards(const NodeState::Snapshot& known, const Node& node);

// The pods of `known` that are, or may be, on the card with this UUID.
std::vector<const Pod*> PodsOn(const std::string& card, const NodeState::Snapshot& known, const Node& node);

Pods ByUid(std::vector<NodePod> list, const Pods& known = {}, kube::Revision version = 0);

}  // namespace gpuslice::agent
