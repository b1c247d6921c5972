#pragma once

#include <deque>
#include <functional>
#include <random>

#include "api/fields/fields.h"
#include "api/resize.h"
#include "base/result.h"
#include "base/threads.h"
#include "kube/api.h"
#include "placement/plan/awaited_room.h"
#include "placement/plan/gang_start.h"
#include "placement/plan/moves.h"
#include "report/cause.h"
#include "scheduler/cache/backlog.h"
#include "scheduler/cache/fair_mutex.h"
#include "scheduler/cache/gang_state.h"
#include "scheduler/cache/options.h"
#include "scheduler/cache/promise_lengths.h"

namespace gpuslice::scheduler {

// What filter and prioritize are asked.
struct FilterArgs {
  Pod pod;
  std::vector<std::string_view> nodes;
  Ledger::Revision revision = 0;    // The pod's.
  std::string_view nominated_node;  // From the pod's status.
};

struct FilterResult {
  std::vector<std::size_t> passed;  // Positions among the nodes offered, here and in the next two.
  std::vector<Rejection> rejections;
  std::optional<std::size_t> nominated;  // kube-scheduler has evicted pods there for this one.
  // Why the pod's nominated node is of no more use to it, if so and no other node passes.
  std::optional<Refusal> against_nomination;
};

struct Booked {
  Ledger::BookingId id = 0;  // 0, which is never open, where there is nothing to book.
  TextMap annotations;
  std::map<std::string, std::vector<ClaimedCard>> claims;  // By name, those that have other cards at present.
  bool waits_for_gang = false;  // Its Binding must not be written before MayBindGang says so.
};

// A node on which kube-scheduler would evict, so that a pod passes its own filters there.
struct Candidate {
  std::string node;
  std::vector<std::string> victims;  // Their UIDs.
  std::int64_t budget_violations = 0;
};

// What preempt is asked.
struct PreemptArgs {
  Pod pod;
  std::vector<Candidate> candidates;
  Ledger::Revision revision = 0;  // The pod's.
};

// Every decision of the scheduler, made from memory under one lock. Requeuing takes the lock for one node or
// one pod at a time, and evictions are planned on a snapshot without it. It does no I/O and is told the time.
class SchedulerCache {
 public:
  explicit SchedulerCache(std::unique_ptr<Policy> policy, Options options = {})
      : policy_(std::move(policy)), options_(std::move(options)) {}

  void WithLedger(const std::function<void(Ledger&)>& use);

  // Nodes that are refused for the same reason get the same message, with the best figure among them, because
  // kube-scheduler counts nodes by identical text. A node that passes alone is held.
  FilterResult Filter(const FilterArgs& args, Time now);

  // A score for each node, as ScoresFor gives them. The best is held.
  std::vector<int> Prioritize(const FilterArgs& args, Time now);

  // Checks the fit and books it in one step. It needs no earlier filter, and ends the pod's hold.
  Result<Booked> Book(const Pod& pod, const std::string& node, Time now);

  struct Diagnosis {
    report::Cause cause;
    report::Reason card_reason = report::Reason::kOtherRule;  // As in report::Waiter.
    bool has_better_remedy = false;                           // Than filter's.
    bool is_news = false;  // It is ours to tell, and not in what kube-scheduler says of the pod.
  };
  // For a pod for which kube-scheduler found no node. None if the pod is gone.
  std::optional<Diagnosis> WhyNoNode(const std::string& uid);

  // The pods with volume claims that passed filter since the last call.
  std::vector<std::string> TakePodsWithVolumes();
  // Such a pod, while kube-scheduler has yet to bind it and its node is not known for sure.
  std::optional<Pod> AwaitingVolume(const std::string& uid);
  // Its node is this one. A card there is kept for it, if it still fits.
  void KeepForVolume(const std::string& uid, const std::string& node, Time now);

  // requeueing.cc

  // The refused pods for which room has appeared, each returned once: the most important ones that may use
  // it, and no more than it holds. kube-scheduler could otherwise leave them for up to five minutes.
  std::vector<kube::Ref> TakePodsToRequeue(Time now);

  // Call it after each list of pods. The first counts.
  void NoteWhoWaitsAtStart();

  struct Inherited {
    kube::Ref pod;
    bool has_no_node = false;  // kube-scheduler has noted that it found none.
  };
  // The GPU pods that this instance has not refused, but another may have: those for which kube-scheduler
  // found no node, and all that waited at the start, since kube-scheduler's note of a refusal can be lost.
  // The most important come first.
  std::vector<Inherited> PodsRefusedElsewhere();

  // Whether the pod was refused on every node, and has not been requeued or passed since.
  bool IsRefused(const std::string& uid);

  // claims.cc. kube-scheduler does not offer filter a node whose cards are full of claims, so the scheduler
  // must find out by itself that a pod waits for room there.

  struct ClaimWaiter {
    std::string uid;
    InternedText node_rules;
    bool may_lack_offers = false;  // Else only the choice from its prioritized lists is in doubt.
  };
  std::vector<ClaimWaiter> ClaimWaitersToReview();
  // As a call of filter that reserves nothing, with the nodes that the pod's own rules allow, if it may lack
  // offers.
  void ReviewClaimWaiter(const std::string& uid, std::optional<std::vector<std::string_view>> nodes,
                         Time now);

  // Those with a claim that is allocated, and that no other pod uses.
  std::vector<Pod> RefusedPodsWithAllocations(Time now);

  // resize_booking.cc

  struct ResizeAnswer {
    kube::Ref pod;
    ResizeBooking booking;
  };
  // One for each ask that is open. It checks the fit of those that are not booked yet, and books them, in one
  // step.
  std::vector<ResizeAnswer> BookResizes(Time now);

  // preempt_verb.cc

  // The positions of the candidates on which kube-scheduler may evict. Where the pod needs a card of ours
  // that is one at most, and the card is reserved. With `may_free_cards` off, the pod must fit the cards even
  // if the victims stay.
  std::vector<std::size_t> Preempt(const PreemptArgs& args, bool may_free_cards, Time now);

  // eviction_planning.cc

  struct PodsToPlan {
    // The refused pods that have a node on which an eviction has not been ruled out, the most important
    // first.
    std::vector<std::string> uids;
    bool some_are_blocked = false;
  };
  PodsToPlan PodsToPlanFor(Time now);

  struct Plan {
    Pod pod;                           // As the watch shows it: filter is unauthenticated.
    std::optional<Eviction> eviction;  // The mildest over its nodes.
    std::set<Protection> blockers;     // Where there is none because of these.
  };
  Plan PlanEviction(const std::string& uid, ProtectionOf protection_of, Time now);

  // kube-scheduler's offer of a node may be old, and the node tainted or filled since. For such an offer this
  // has the pod requeued, and returns true.
  bool RequeueIfOfferIsOld(const Eviction& eviction, Time now);

  // Reserves the room, unless the pod has found other room meanwhile. Evict only if it returns true.
  bool BeginEviction(const Eviction& eviction, Time now);
  // An eviction of the set has failed. The room stays reserved while the rest is planned again.
  void InterruptEviction(const std::string& uid);

  void SetAside(const std::string& uid, Time until);
  // It is not planned for again until a node or a protection changes.
  void NoteBlocked(const std::string& uid);
  void ProtectionsLoosened();

  // gangs.cc. A gang goes by its name in Membership.

  struct GangsToTend {
    std::vector<std::string> to_plan;          // The most important first.
    std::vector<std::string> with_pod_groups;  // They wait, and a PodGroup has their size.
    std::vector<std::string> incomplete;       // For a while, they have had too few pods.
    std::vector<std::string> partial;          // For longer than the operator allows.
  };
  // Moves each start on. Call it regularly.
  GangsToTend TendGangs(Time now);

  struct PlannedGang {
    Pod first;      // Of its members.
    GangPlan plan;  // It places none if the gang does not fit.
  };
  PlannedGang PlanGang(const std::string& name, ProtectionOf protection_of, Time now);
  void PlanGangAgain(const std::string& name, Time when);
  // Reserves the room for all, if it is still there. Evict only if it returns true.
  bool StartGang(const std::string& name, const GangPlan& plan, Time now);
  void InterruptGang(const std::string& name, Time now);

  enum class GangBind : std::uint8_t { kNow, kLater, kNever };
  // For the members with these UIDs, whose binds wait. With kNever, release their bookings.
  GangBind MayBindGang(const std::string& name, const std::set<std::string>& booked, Time now);

  // moving.cc

  // The refused pods that moves might help and that are due for a plan, the most important first. One pod
  // stands for its gang.
  std::vector<std::string> PodsToMoveFor(Time now);

  struct MoveTask {
    GangInput input;   // Each member has the nodes that kube-scheduler offered for it.
    std::string gang;  // Empty for a single pod.
    bool has_old_offer = false;
  };
  // None unless the pod, or enough of its gang, is refused and has no other room in sight.
  std::optional<MoveTask> MoveTaskFor(const std::string& uid, Time now);
  // For the pods that are like it too. `began` is when the plan did.
  void PutOffMoves(const std::string& uid, Time began, Duration at_least);
  void RequeueForNewOffer(const MoveTask& task);

  // Reserves the room for the waiting pods and the replacements, if it is still there. Evict only if it
  // returns true.
  bool BeginMoves(const MoveTask& task, const MovePlan& plan, Time now);
  // Gives up the waiting pods' room, and that for the moves that were not made.
  void AbandonMoves(const MoveTask& task, std::span<const Move> unmade, Time now);
  // For moves that someone else makes. It reserves all or none.
  bool ReserveForMoves(std::span<const Move> moves, Time now);

  // None if the pod is not in the backlog.
  std::optional<std::vector<std::size_t>> NodesOfferedTo(const std::string& uid);

  // A copy of the policy as it has learnt so far, for a plan that is made without the lock.
  std::unique_ptr<Policy> CopyPolicy();

  // expected_nodes.cc

  struct ExpectedNode {
    std::function<bool(const Node&)> is_it;  // It is called under the lock.
    std::vector<std::string> uids;           // The pods that it is asked for, in the order of their packing.
  };
  // When such a node comes, its room is reserved for those pods. It replaces the last list.
  void ExpectNodes(std::vector<ExpectedNode> nodes);

  // keeping.cc

  struct Keeper {
    kube::Ref pod;
    std::string node;
    Time until;
    bool holds_off_equals = false;
  };
  // Chooses the waiting pods for which room is kept, and returns them. Call it about every second.
  std::vector<Keeper> KeepRoom(Time now);

 private:
  using Purpose = Promise::Purpose;
  using Holds = PromiseScope::Holds;
  using Requeues = PromiseScope::Requeues;

  static constexpr PromiseScope kFiltering{.holds = Holds::kOfKnownPods,
                                           .requeues = Requeues::kLessImportant};
  static constexpr PromiseScope kRanking{.holds = Holds::kOfLikelyPods, .requeues = Requeues::kLessImportant};
  static constexpr PromiseScope kRequeuing{.holds = Holds::kOfKnownPods,
                                           .requeues = Requeues::kNoMoreImportant};
  static constexpr PromiseScope kEvicting{.holds = Holds::kNone, .requeues = Requeues::kNoMoreImportant};
  static constexpr PromiseScope kFirm{.holds = Holds::kNone, .requeues = Requeues::kNobody};

  // Ends the holds that have run out, and lets the policy learn.
  void CatchUp(Time now);
  // The room that the pod has: beside others' promises, and not beside itself.
  [[nodiscard]] Occupancy OccupancyFor(const Pod& pod, const NodeInfo& info, PromiseScope scope) const;
  // The same once the pods that are ending have gone, and these too.
  [[nodiscard]] Occupancy OccupancyOnceGone(const Pod& pod, const NodeInfo& info, PromiseScope scope,
                                            const std::vector<std::string>& gone) const;
  [[nodiscard]] std::optional<Allowance> AllowanceOnceGone(const Pod& pod, PromiseScope scope,
                                                           const std::vector<std::string>& gone) const;
  // As PlaceIn, in that room and that quota.
  [[nodiscard]] std::optional<Pod> PlaceOnceGone(const Pod& pod, const NodeInfo& info, PromiseScope scope,
                                                 const std::vector<std::string>& gone) const;
  [[nodiscard]] Occupancy WithPromises(Occupancy occupancy, const Pod& pod, const NodeInfo& info,
                                       PromiseScope scope) const;
  void BriefOnAllNodes(NodeFilter& filter, const Pod& pod, PromiseScope scope) const;
  [[nodiscard]] NodeFilter FilterFor(const Pod& pod, PromiseScope scope) const {
    return {pod, *policy_, ledger_.AllowanceFor(pod, scope)};
  }
  // The pod with the cards that it would get in this room, if it fits.
  [[nodiscard]] std::optional<Pod> PlaceIn(Occupancy occupancy, const Pod& pod, const NodeInfo& info,
                                           PromiseScope scope) const;
  struct Judged {
    FilterResult result;
    NodeSet refusing;
    bool has_unknown_node = false;
  };
  FilterResult FilterJoined(const FilterArgs& args, Time now);          // It takes the lock.
  std::vector<int> PrioritizeJoined(const FilterArgs& args, Time now);  // This too.
  [[nodiscard]] Judged Judge(const FilterArgs& args, NodeFilter& filter) const;
  RefusedPod& NoteRefusalByAll(const Pod& pod, const NodeFilter& filter, const Judged& judged, Time now);
  Result<Booked> BookJoined(const Pod& pod, const std::string& node);
  FilterResult RefuseEverywhere(const FilterArgs& args, const Refusal& refusal, Time now);
  void NotePassed(const FilterArgs& args, NodeFilter& filter, FilterResult& result, Time now);
  void Hold(NodeFilter& filter, const FilterArgs& args, std::size_t node, Time now);
  void ReserveForVolume(const std::string& uid, const std::string& node, Time now);
  // Null unless the watch shows the pod, and it is neither bound, booked nor ending.
  [[nodiscard]] const Pod* FindWaiting(const std::string& uid) const;

  // claims.cc
  FilterArgs WithClaims(FilterArgs args);  // It takes the lock.
  Pod ChooseVariant(const Pod& pod, std::span<const std::string_view> nodes, PromiseScope scope);
  [[nodiscard]] bool AreOnlyCardsInDoubt(const Pod& pod) const;
  [[nodiscard]] std::vector<std::string_view> NamesOf(const NodeSet& nodes) const;

  // requeueing.cc
  RefusedPod& NoteRefusal(const Pod& asked, const QuotaUse& least_use, Time now);
  void HandOutRoom(Time now);  // It takes the lock.
  void CollectImprovements();
  bool HandOutOneNode(Time now);
  [[nodiscard]] bool WouldBorrow(const RefusedPod& refused) const;
  bool Offer(RefusedPod& refused, const NodeInfo& info, Time now);
  void OfferToBorrowers(std::map<std::string, std::deque<RefusedPod*>> by_namespace, const NodeInfo& info,
                        Time now);
  void Scan(RefusedPod& refused, Time now);
  bool TryToRequeue(RefusedPod& refused, const Pod& pod, NodeFilter& filter, const NodeInfo& info, Time now);
  void Requeue(RefusedPod& refused, const Pod& pod);
  bool NoteIfOverQuota(RefusedPod& refused, const Pod& pod);
  void Review(Promise& reservation, Time now);
  void GiveUpReservation(const std::string& uid);

  // preempt_verb.cc
  std::optional<Placement> PlaceAfterVictims(const Candidate& candidate, const NodeInfo& info, const Pod& pod,
                                             bool may_free_cards, NodeFilter& filter);
  RefusedPod& NoteCandidates(const Pod& pod, const NodeFilter& filter, NodeSet candidates, Time now);
  void ReserveForEviction(Pod placed, Promise::Terms terms, Time now);
  [[nodiscard]] bool AwaitsEndingPod(const Promise& reservation) const;
  [[nodiscard]] bool AwaitsVictim(const Promise& reservation) const;

  // eviction_planning.cc
  [[nodiscard]] const Pod* PreemptorOf(RefusedPod* refused);
  bool IsWorthPlanning(const RefusedPod& refused, const Pod& pod, Time now);
  std::vector<Prospect> ProspectsOf(RefusedPod& refused, const NodeSet& in_any_case);
  void FindNodesWithBorrowedPods();  // It takes the lock.
  // These two take the lock, and planning runs between them without it.
  std::optional<PreemptionInput> BeginPlanning(const std::string& uid, Time now);
  bool EndPlanning(const Pod& pod, const PreemptionPlan& plan, Time now);
  [[nodiscard]] bool WeighsQuotas(const RefusedPod& refused, bool has_borrowers) const;
  void PutOffPlanning(RefusedPod& refused, Time now) const;
  void NoteFailedPlan(RefusedPod& refused, const Pod& pod, Time now);
  [[nodiscard]] NodeSet EveryNode() const;
  [[nodiscard]] std::vector<std::size_t> NodesOfferedFor(const RefusedPod& refused) const;
  [[nodiscard]] std::map<std::size_t, std::vector<Owner>> ReservationsAgainst(
      const Pod& pod) const;  // By node.
  [[nodiscard]] std::set<std::string> EvictedPods() const;

  // gangs.cc
  [[nodiscard]] std::optional<Refusal> WhyGangWaits(const Pod& pod) const;
  void NarrowForGang(const FilterArgs& args, NodeFilter& filter, FilterResult& result);
  void Advance(const std::string& name, GangStart& start, Time now);
  void RequeueMembersOf(const Gang& gang);
  bool ScheduleNextGangPlan(const std::string& name, bool needs_evictions, Time began, Time now);
  [[nodiscard]] bool StartsWithGang(const Pod& pod) const;
  void EndGangStart(const std::string& name);  // `name` may be the key that this erases.
  void GiveUpGangStart(const std::string& name, Time now);
  std::optional<Refusal> GiveUpGangOf(const Pod& refused, Time now);
  std::vector<RefusedPod*> ReadyMembersOf(const Gang& gang);
  [[nodiscard]] bool FitsOnceGone(const Pod& placed, const NodeInfo& info,
                                  const std::vector<std::string>& gone) const;

  // moving.cc
  void NarrowForMove(const FilterArgs& args, FilterResult& result) const;
  void NoteHeir(const Pod& placed, Booked& booked);
  [[nodiscard]] bool IsMoveOver(const Promise& move) const;
  [[nodiscard]] bool IsStillFree(const Move& move, std::span<const Move> all) const;
  void DropMoves(std::span<const Move> moves);

  // expected_nodes.cc
  void WelcomeNewNodes(Time now);
  bool ReserveOnNewNode(const ExpectedNode& expected, const NodeInfo& info, Time now);

  // keeping.cc
  [[nodiscard]] const Promise* RoomKeptFor(const std::string& uid) const;
  [[nodiscard]] bool MayKeepRoom(const RefusedPod& refused, Time now) const;
  [[nodiscard]] std::optional<AwaitedRoom> RoomToAwaitOn(const Pod& pod, const NodeInfo& info) const;
  bool KeepBestRoom(RefusedPod& refused, const Pod& pod, Time now);
  void Keep(RefusedPod& refused, Pod placed, Time now);
  bool KeepIfNearer(RefusedPod& refused, const NodeInfo& info, Time now);
  std::vector<RefusedPod*> KeepersWith(RefusedPod& refused, const Pod& pod);
  bool KeepForAll(const std::vector<RefusedPod*>& all, Time now);

  const std::unique_ptr<Policy> policy_;
  const Options options_;
  FairMutex mutex_;
  Ledger ledger_;
  Backlog backlog_;
  std::set<std::string> improved_nodes_;  // Their room has not been handed out yet.
  std::vector<std::string> due_for_scan_;
  std::vector<kube::Ref> to_requeue_;
  std::vector<std::string> offers_awaited_;  // The pods that were requeued for a new offer.
  std::vector<std::string> with_volumes_;
  std::map<std::string, Time> passed_with_volumes_;  // By UID, until its next filter, or its node is known.
  // While a plan is made: the pod's shape, and the nodes that have improved since its snapshot.
  std::shared_ptr<PodShape> shape_in_planning_;
  NodeSet improved_while_planning_;
  bool planning_weighs_quotas_ = false;
  Time planning_began_;
  // Only for the thread that plans evictions. The count is the ledger's, of its changes.
  NodeSet with_borrowed_pods_;
  std::uint64_t borrowed_pods_as_of_ = 0;
  std::map<std::string, GangStart> gang_starts_;
  std::map<std::string, GangWait> gang_waits_;
  std::vector<ExpectedNode> expected_nodes_;
  std::set<std::string> keepers_;  // The UIDs of the pods for which room may be kept now.
  Time next_sweep_;
  std::minstd_rand sampler_{RandomSeed()};  // Only for the thread that plans evictions.
  std::optional<std::set<std::string>> waiting_at_start_;
};

}  // namespace gpuslice::scheduler
