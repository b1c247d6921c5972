#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>
#include <ranges>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/claim.h"
#include "model/gang.h"
#include "model/promises.h"
#include "model/snapshot.h"

namespace gpuslice {

// The GPU pods that have come and gone, from which a policy learns.
struct Turnover {
  std::vector<const Pod*> arrived;
  std::size_t left = 0;
};

// Every allocation of the cluster, kept in step with what the API server shows. A node's figures are counted
// afresh from its allocations whenever one goes, so an event that comes twice or not at all cannot skew them.
//
//   held, reserved --Book--> booked --the pod is shown bound--> bound --it is shown started--> granted
//
// A bind books before the API server shows it. Such a booking is open until
//   - the pod is shown bound, finished or removed: its own record, or nothing, counts from then on; or
//   - the caller releases it, knowing that the write did not happen or that the pod is gone.
// A list that lacks the pod closes nothing, because the list may be older than the pod.
//
// It does no I/O and has no clock. Not thread-safe. Pointers that it returns last until its next change.
class Ledger {
 public:
  using BookingId = std::uint64_t;
  using Revision = gpuslice::Revision;

  Ledger() = default;
  Ledger(Ledger&&) = default;  // For a what-if, fork its snapshot.
  Ledger& operator=(Ledger&&) = default;
  ~Ledger() = default;

  // A list is taken in one object at a time, so that it is never held beside the last. Until it ends, what it
  // lacks still counts. One that is begun again starts afresh.
  void BeginNodeList();
  void EndNodeList();
  void ReplaceNodes(std::vector<Node> nodes);  // A whole list.
  void PutNode(Node node);
  void RemoveNode(const std::string& name);

  // The cards that are closed to new pods, by node. It replaces the last such list, and outlives the nodes.
  using Withdrawals = std::map<std::string, std::vector<std::string>>;
  void Withdraw(Withdrawals withdrawals);

  void SetQuotas(Quotas quotas);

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

  // The pod counts with what its agent asks for, for as long as that ask is open, whatever the pod shows.
  void BookResize(const std::string& uid, std::int64_t ask_id);
  [[nodiscard]] const std::set<std::string>& NodesThatAskToResize() const { return nodes_that_ask_; }

  // Holds and reservations, in ledger_promises.cc. They are in no node's occupancy, because which of them
  // count depends on the pod that asks. None counts against its own pod.

  // `placed` names a known node and has a record. It replaces the pod's promise of the same state.
  void PutPromise(Pod placed, Promise::Terms terms);
  void DropPromise(const std::string& uid, Promise::Purpose purpose);  // Only one with that purpose.
  void DropReservation(const std::string& uid);
  // The same reservation, on other cards of its node. Unlike a drop, this frees no quota.
  void MoveReservation(Pod placed);
  [[nodiscard]] Promise* FindReservation(const std::string& uid) {
    return promises_.Find(uid, Allocation::State::kReserved);
  }
  [[nodiscard]] const Promises& promises() const { return promises_; }
  // The moves whose room a pod that is not bound may take.
  [[nodiscard]] std::vector<const Promise*> MovesFor(const Pod& pod) const;
  // Whether room is reserved for the pod, other than by waiting for pods to end.
  [[nodiscard]] bool HasRoomInSight(const Pod& pod) const;
  // Whether no booking has taken its place yet.
  [[nodiscard]] bool IsOutstanding(const Promise& promise) const;
  // Those of such rooms that are outstanding, on known nodes.
  [[nodiscard]] std::vector<Owner> FirmReservations() const;
  [[nodiscard]] std::vector<const Allocation*> PromisesAgainst(const Pod& pod, const std::string& node,
                                                               PromiseScope scope) const;
  // What the quotas of its namespace leave for the pod, whose own bookings are not counted against it. None
  // if the namespace has no quota.
  [[nodiscard]] std::optional<Allowance> AllowanceFor(const Pod& pod) const;
  // The same beside other pods' reservations.
  [[nodiscard]] std::optional<Allowance> AllowanceFor(const Pod& pod, PromiseScope scope) const;

  // As Allowance::BorrowedRatio, once the pod has the least that it could count as.
  [[nodiscard]] double BorrowedRatioWith(const Pod& pod) const;
  [[nodiscard]] bool WouldBorrow(const Pod& pod) const { return BorrowedRatioWith(pod) > 0; }
  [[nodiscard]] bool HasBorrowers() const;

  // ResourceClaims, in ledger_claims.cc. Every pod of the ledger has its claims joined to it. A claim counts
  // from when the first of its pods is booked until the last has ended, whatever kube-scheduler has
  // allocated.

  void BeginClaimList() { ++claim_list_; }
  void EndClaimList(Revision revision);
  // It ignores what is older than it has. `revision` is that of the watch, and 0 for a list.
  void PutClaim(Claim claim, Revision revision);
  void RemoveClaim(const std::string& ns, const std::string& name, Revision revision);
  // For a claim that was read or written outside the watch.
  void PutClaimIfNewer(Claim claim);
  [[nodiscard]] bool FollowsClaims() const { return claim_revision_ != 0; }
  [[nodiscard]] bool HasPodsWithClaims() const { return !claim_users_.empty(); }
  [[nodiscard]] const Claim* FindClaim(const std::string& ns, const std::string& name) const;
  // As JoinClaims, for any pod.
  [[nodiscard]] Pod WithClaims(const Pod& pod, std::size_t variant) const;
  void SetVariant(const std::string& uid, std::size_t variant);
  // Whether no container can be using the claim's present cards, or be about to.
  [[nodiscard]] bool IsClaimUnused(const Claim& claim, const Pod& asker) const;
  // kube-scheduler may choose other cards by now.
  void ForgetAllowedCards();
  [[nodiscard]] auto UnboundWithClaims() const { return std::views::values(unbound_with_claims_); }

  // Gangs, in ledger_gangs.cc. They go by the name in Membership.

  // From its PodGroup. It is forgotten with the gang's last pod.
  void SetGangSize(const std::string& gang, int size);
  // The ledger does not have the members that have done their work. They count only where the gang has too
  // few without them, since they may be of an earlier run under the same name.
  void SetSucceededMembers(const std::string& gang, int count);
  [[nodiscard]] Gang GangNamed(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> GangsWithUnboundPods() const;

  // It goes up whenever a plan that failed might now succeed.
  [[nodiscard]] std::uint64_t changes() const { return changes_; }

  // The nodes with their booked, bound and granted allocations.
  [[nodiscard]] const Snapshot& snapshot() const { return now_; }
  // These are short for the same on the snapshot.
  [[nodiscard]] const NodeInfo* FindNodeInfo(std::string_view node) const { return now_.FindNodeInfo(node); }
  [[nodiscard]] std::vector<const NodeInfo*> NodeInfos() const { return now_.NodeInfos(); }
  void ForEachNodeInfo(absl::FunctionRef<void(const NodeInfo&)> visit) const { now_.ForEachNodeInfo(visit); }
  [[nodiscard]] std::size_t NodeCount() const { return now_.NodeCount(); }
  [[nodiscard]] std::optional<Allowance> AllowanceIn(const std::string& ns) const {
    return now_.AllowanceIn(ns);
  }

  [[nodiscard]] const Node* FindNode(std::string_view name) const;
  [[nodiscard]] std::vector<const Node*> Nodes() const;  // By name.
  // Pods that have finished are not kept.
  [[nodiscard]] const Pod* FindPod(const std::string& uid) const;
  // Bound pods and open bookings, in no order.
  [[nodiscard]] auto PodsOn(std::string_view node) const {
    return AllocationsOn(node) | std::views::transform([](const Allocation& it) { return &it.owner.pod(); });
  }
  // The GPU pods that are neither bound nor booked, in no order.
  [[nodiscard]] std::vector<const Pod*> Waiting() const;
  // Whether any GPU pod that is bound or booked has a lower priority.
  [[nodiscard]] bool HasPodBelow(std::int32_t priority) const {
    return !placed_by_priority_.empty() && placed_by_priority_.begin()->first < priority;
  }
  [[nodiscard]] std::vector<const Pod*> PodsOnUnknownNodes() const;
  // By UID.
  [[nodiscard]] auto WaitingWithKeptRoom() const { return std::views::values(with_kept_room_); }
  [[nodiscard]] auto WaitingWithMoveRequests() const { return std::views::values(with_move_requests_); }
  [[nodiscard]] bool HasIdlePods() const { return !nodes_with_idle_pods_.empty(); }
  [[nodiscard]] bool HasMovablePods() const { return movable_pods_ > 0; }
  // The nodes that count this pod, as bound or booked.
  [[nodiscard]] std::vector<std::string> NodesOf(const std::string& uid) const;

  // The nodes that changed, gained room, lost a promise, or have a GPU pod that became easier to evict, since
  // the last call.
  std::set<std::string> TakeImprovedNodes();
  // The nodes whose kubelet has begun to offer cards, or more of their resources, since the last call.
  std::set<std::string> TakeNewlyServingNodes();
  // The namespaces whose quotas may leave more than at the last call.
  std::set<std::string> TakeImprovedNamespaces();

  // The GPU pods that were first shown, and that went, since the last call. None until a list has ended.
  // Those of one list come in the order of their UIDs, which is random.
  Turnover TakeTurnover();

 private:
  struct KeptPod {
    Owner owner;
    std::uint64_t list = 0;  // The last that it was seen in or after.
  };
  struct KeptClaim {
    Claim claim;
    AllowedCards allowed;
    std::uint64_t list = 0;
  };
  // The pods that name a claim, which need not exist.
  struct ClaimUsers {
    std::set<std::string> uids;
    std::string counted_for;  // The UID of one that is bound, or else booked.
  };
  // The nodes that have lost an allocation in one change of the ledger, each as it was before.
  using Touched = std::map<std::string, Occupancy>;

  [[nodiscard]] std::span<const Allocation> AllocationsOn(std::string_view node) const;
  [[nodiscard]] bool CountsAgainst(const Promise& promise, const Pod& pod, bool pod_borrows,
                                   PromiseScope scope) const;
  [[nodiscard]] bool IsOpenTo(const Promise& move, const Pod& pod) const;
  [[nodiscard]] bool HasHeir(const Promise& move) const;
  void NoteDropped(const std::optional<Promise>& promise);
  void Update(Node node);
  void KeepBookedResize(const Pod& was, Pod& now) const;
  void JoinGang(const Pod& pod);
  void LeaveGang(const Pod& pod, bool has_gone);
  void NoteQuotasOn(const std::string& node);
  void Keep(Pod pod, Touched& touched);
  void Forget(const std::string& uid, Touched& touched);
  void CloseBookingsOf(const std::string& uid, Touched& touched);
  void Close(BookingId id, Touched& touched);
  void Add(const Owner& owner, Allocation::State state);
  void Remove(const Owner& owner, Touched& touched);
  void NoteGains(Touched& touched);
  void NoteClaimUser(const Pod& pod, bool uses);
  void NoteClaimsUnsettled(const Pod& pod);
  void SettleClaims(Touched& touched);
  [[nodiscard]] std::string FirstUserOf(const std::string& claim, const ClaimUsers& users) const;
  void RejoinUsersOf(const std::string& claim);
  void Rejoin(const std::string& uid, Touched& touched);
  void PutAgain(Pod pod, Touched& touched);

  Snapshot now_;
  // By node name, the allocations on nodes that are not known. They have no slices.
  absl::flat_hash_map<std::string, std::vector<Allocation>> on_unknown_nodes_;
  Promises promises_;
  absl::flat_hash_map<std::string_view, KeptPod> pods_;  // Each key is the UID in its value.
  absl::flat_hash_set<const Pod*> unbound_;              // Those that ask for a GPU.
  std::map<std::int32_t, int> placed_by_priority_;       // GPU pods that are bound or booked.
  std::map<BookingId, Owner> bookings_;
  std::set<std::pair<std::string, BookingId>> bookings_by_uid_;
  Withdrawals withdrawals_;
  struct GangPods {
    int succeeded = 0;
    std::map<std::string, const Pod*> by_uid;
    int unbound = 0;  // Of its GPU pods.
    int size_of_pod_group = 0;
  };
  std::map<std::string, GangPods> gangs_;
  std::map<std::string, const Pod*> with_kept_room_;
  std::map<std::string, const Pod*> with_move_requests_;
  absl::flat_hash_map<std::string, KeptClaim> claims_;  // By NAMESPACE/NAME, here and in the next two.
  absl::flat_hash_map<std::string, ClaimUsers> claim_users_;
  std::set<std::string> unsettled_claims_;  // Their users have changed.
  std::map<std::string, const Pod*> unbound_with_claims_;
  Revision claim_revision_ = 0;
  std::uint64_t claim_list_ = 0;
  std::uint64_t changes_ = 1;
  int movable_pods_ = 0;  // Of those that are bound or booked.
  std::set<std::string> nodes_that_ask_;
  std::set<std::string> nodes_with_idle_pods_;
  std::set<std::string> improved_nodes_;
  std::set<std::string> newly_serving_nodes_;
  std::set<std::string> improved_namespaces_;
  std::vector<std::string> arrived_;
  std::size_t left_ = 0;
  Revision revision_ = 0;
  std::vector<bool> is_node_unlisted_;  // By number, the nodes that the present list has yet to show.
  std::uint64_t pod_list_ = 0;
  bool is_listing_pods_ = false;
  BookingId last_booking_ = 0;
};

}  // namespace gpuslice
