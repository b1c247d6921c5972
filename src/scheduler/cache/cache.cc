#include "scheduler/cache/cache.h"

#include "api/pod.h"
#include "report/pending/held_back.h"
#include "report/pending/scheduler_message.h"
#include "report/pending/verdicts.h"
#include "scheduler/cache/scores.h"

namespace gpuslice::scheduler {
namespace {

// Filter hands out the room of this many nodes itself, and leaves the rest to TakePodsToRequeue.
constexpr int kMostNodesHandedOutByFilter = 2;

const Refusal kUnknownNode{.reason = {.cause = Refusal::Cause::kUnknownNode}};

std::unexpected<Error> Refused(const Refusal& refusal) {
  Advice advice = AdviceOn(refusal);
  return DoesNotFitError(std::move(advice.cause), std::move(advice.remedy));
}

// Whether the pod's nominated node has refused it, and no room is being made for it there.
bool HasUselessNomination(const NodeInfo* nominated, const NodeSet& refusing, const Promise* reservation) {
  return nominated != nullptr && refusing.Has(nominated->number) &&
         (reservation == nullptr || reservation->allocation.node() != nominated->node.name);
}

std::optional<Pod> PlacedIn(Occupancy occupancy, const Pod& pod, const NodeInfo& info, NodeFilter& filter) {
  filter.Suppose(info, std::move(occupancy));
  auto fit = filter.Place(info);
  if (!fit) return std::nullopt;
  return PlacedOn(pod, info.node.name, std::move(fit->placement));
}

Result<decltype(Booked::claims)> ClaimsToMove(const Pod& placed, const Node& node, const Ledger& ledger) {
  decltype(Booked::claims) moves;
  for (const PodClaim& entry : ClaimsOf(placed)) {
    std::vector<ClaimedCard> wanted = AllocationFor(entry, placed, node);
    // With no memory, it is counted for another pod.
    if (wanted.empty() || wanted.front().share.memory == Bytes()) continue;
    const Claim& claim = *ledger.FindClaim(placed.ns, entry.claim);
    if (claim.node != node.name) {
      return FailedError("its claim " + claim.name + " is not allocated on that node",
                         "it will be tried again");
    }
    if (std::ranges::is_permutation(wanted, claim.allocation)) continue;
    if (!claim.is_movable || !ledger.IsClaimUnused(claim, placed)) {
      return DoesNotFitError("its claim " + claim.name + " cannot be given other cards now",
                             "it will be tried again");
    }
    moves[claim.name] = std::move(wanted);
  }
  return moves;
}

}  // namespace

void SchedulerCache::WithLedger(const std::function<void(Ledger&)>& use) {
  const std::scoped_lock lock(mutex_);
  use(ledger_);
}

FilterResult SchedulerCache::Filter(const FilterArgs& args, Time now) {
  return args.pod.claims ? FilterJoined(WithClaims(args), now) : FilterJoined(args, now);
}

FilterResult SchedulerCache::FilterJoined(const FilterArgs& args, Time now) {
  const Pod& pod = args.pod;
  if (!AsksForGpu(pod))
    return {.passed = {std::from_range, std::views::iota(std::size_t{0}, args.nodes.size())}};
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  ledger_.DropPromise(pod.uid, Purpose::kBind);
  ledger_.DropPromise(pod.uid, Purpose::kVolume);
  passed_with_volumes_.erase(pod.uid);
  if (const std::optional<Refusal> refusal = WhyGangWaits(pod)) return RefuseEverywhere(args, *refusal, now);
  // Room that has just appeared goes to the more important pods that wait for it.
  if (backlog_.HasPodAbove(pod.priority) || (!backlog_.IsEmpty() && ledger_.WouldBorrow(pod))) {
    if (RefusedPod* refused = backlog_.Find(pod.uid)) refused->is_requeued = true;  // It is here already.
    CollectImprovements();
    for (int node = 0; node < kMostNodesHandedOutByFilter; ++node) HandOutOneNode(now);
  }
  NodeFilter filter = FilterFor(pod, kFiltering);
  Judged judged = Judge(args, filter);
  if (!judged.result.passed.empty()) {
    NotePassed(args, filter, judged.result, now);
    return std::move(judged.result);
  }
  if (const std::optional<Refusal> refusal = GiveUpGangOf(pod, now))
    return RefuseEverywhere(args, *refusal, now);
  const RefusedPod& refused = NoteRefusalByAll(pod, filter, judged, now);
  if (HasUselessNomination(ledger_.FindNodeInfo(args.nominated_node), refused.offered,
                           ledger_.FindReservation(pod.uid)))
    judged.result.against_nomination = refused.nearest;
  return std::move(judged.result);
}

SchedulerCache::Judged SchedulerCache::Judge(const FilterArgs& args, NodeFilter& filter) const {
  filter.TrustKubeScheduler();
  BriefOnAllNodes(filter, args.pod, kFiltering);
  const Promise* own = ledger_.promises().Find(args.pod.uid, Allocation::State::kReserved);
  const NodeInfo* nominated =
      own != nullptr && own->terms.is_nominated ? ledger_.FindNodeInfo(own->allocation.node()) : nullptr;
  Refusals refusals;
  Judged judged;
  judged.result.passed.reserve(args.nodes.size());
  ledger_.snapshot().ForEachNodeInfo(args.nodes, [&](std::size_t node, const NodeInfo* info) {
    if (info == nullptr) {
      refusals.Add(node, kUnknownNode);
      judged.has_unknown_node = true;
    } else if (const auto refusal = filter.WhyNot(*info)) {
      refusals.Add(node, *refusal);
      judged.refusing.Add(info->number);
      if (info == nominated) judged.result.nominated = node;
    } else {
      judged.result.passed.push_back(node);
    }
  });
  judged.result.rejections = std::move(refusals).Summarize();
  return judged;
}

RefusedPod& SchedulerCache::NoteRefusalByAll(const Pod& pod, const NodeFilter& filter, const Judged& judged,
                                             Time now) {
  RefusedPod& refused = NoteRefusal(pod, filter.LeastUse(), now);
  const Rejection* nearest = NearestOf(judged.result.rejections);
  refused.nearest = nearest != nullptr ? nearest->refusal : kUnknownNode;
  refused.has_met_quota = refused.has_met_quota || refused.nearest.reason.cause == Refusal::Cause::kOverQuota;
  refused.offered = judged.refusing;
  refused.candidates = {};
  refused.has_unknown_node = judged.has_unknown_node;
  return refused;
}

FilterResult SchedulerCache::RefuseEverywhere(const FilterArgs& args, const Refusal& refusal, Time now) {
  RefusedPod& refused = NoteRefusal(args.pod, ledger_.snapshot().LeastUseOf(args.pod.request), now);
  refused.nearest = refusal;
  refused.offered = refused.candidates = {};
  refused.has_unknown_node = false;
  ledger_.snapshot().ForEachNodeInfo(args.nodes, [&](std::size_t /*node*/, const NodeInfo* info) {
    if (info != nullptr) refused.offered.Add(info->number);
    if (info == nullptr) refused.has_unknown_node = true;
  });
  if (const auto wait = gang_waits_.find(args.pod.member->gang); wait != gang_waits_.end())
    wait->second.planned_for = 0;
  return {.rejections = {{.refusal = refusal,
                          .nodes = {std::from_range, std::views::iota(std::size_t{0}, args.nodes.size())}}}};
}

void SchedulerCache::NotePassed(const FilterArgs& args, NodeFilter& filter, FilterResult& result, Time now) {
  const Pod& pod = args.pod;
  backlog_.Remove(pod.uid);
  if (const Promise* own = ledger_.FindReservation(pod.uid);
      own != nullptr && own->terms.purpose == Purpose::kGang) {
    NarrowForGang(args, filter, result);
    return;
  }
  NarrowForMove(args, result);
  if (!pod.volume_claims.empty() && passed_with_volumes_.emplace(pod.uid, now).second)
    with_volumes_.push_back(pod.uid);
  if (result.passed.size() == 1) Hold(filter, args, result.passed.front(), now);
}

std::vector<int> SchedulerCache::Prioritize(const FilterArgs& args, Time now) {
  return args.pod.claims ? PrioritizeJoined(WithClaims(args), now) : PrioritizeJoined(args, now);
}

std::vector<int> SchedulerCache::PrioritizeJoined(const FilterArgs& args, Time now) {
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  NodeFilter filter = FilterFor(args.pod, kRanking);
  filter.TrustKubeScheduler();
  BriefOnAllNodes(filter, args.pod, kRanking);
  std::vector<std::optional<double>> costs(args.nodes.size());
  ledger_.snapshot().ForEachNodeInfo(args.nodes, [&](std::size_t node, const NodeInfo* info) {
    if (info != nullptr) costs[node] = filter.Cost(*info);
  });
  Scores scores = ScoresFor(args.nodes, costs);
  if (scores.best) Hold(filter, args, *scores.best, now);
  return std::move(scores.of_nodes);
}

Result<Booked> SchedulerCache::Book(const Pod& pod, const std::string& node, Time now) {
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  return pod.claims ? BookJoined(ChooseVariant(pod, std::array{std::string_view(node)}, kFirm), node)
                    : BookJoined(pod, node);
}

Result<Booked> SchedulerCache::BookJoined(const Pod& pod, const std::string& node) {
  ledger_.DropPromise(pod.uid, Purpose::kBind);
  ledger_.DropPromise(pod.uid, Purpose::kVolume);
  ledger_.DropPromise(pod.uid, Purpose::kRequeue);
  ledger_.DropPromise(pod.uid, Purpose::kWait);
  passed_with_volumes_.erase(pod.uid);
  if (const std::optional<Refusal> refusal = AsksForGpu(pod) ? WhyGangWaits(pod) : std::nullopt)
    return Refused(*refusal);
  const NodeInfo* info = ledger_.FindNodeInfo(node);
  if (info == nullptr) return AsksForGpu(pod) ? Refused(kUnknownNode) : Result<Booked>();
  const auto place = [&](PromiseScope scope) {
    NodeFilter filter = FilterFor(pod, scope);
    filter.TrustKubeScheduler();
    filter.Suppose(*info, OccupancyFor(pod, *info, scope));
    return filter.Place(*info);
  };
  // A hold or a requeue is a guess and a bind is a fact, so those give way when nothing else is free.
  auto fit = place(kRanking).or_else([&](const Refusal&) { return place(kFirm); });
  if (!fit) return Refused(fit.error());
  Booked booked{.waits_for_gang = AsksForGpu(pod) && pod.member && gang_starts_.contains(pod.member->gang)};
  if (!fit->placement.cards.empty()) {
    booked.annotations = PlacementAnnotations(pod, fit->placement, info->node, Stage::kBooked);
  }
  Pod placed = PlacedOn(pod, node, std::move(fit->placement));
  return ClaimsToMove(placed, info->node, ledger_).transform([&](auto claims) {
    booked.claims = std::move(claims);
    NoteHeir(placed, booked);
    booked.id = ledger_.Book(std::move(placed));
    return std::move(booked);
  });
}

std::optional<SchedulerCache::Diagnosis> SchedulerCache::WhyNoNode(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  const Pod* pod = ledger_.FindPod(uid);
  if (pod == nullptr) return std::nullopt;
  const auto was_told = [&](const Refusal& refusal) {
    return pod->condition.message.contains(Describe(refusal));
  };
  // Filter was offered only the nodes that the pod may run on. That holds while its answer is the last.
  const RefusedPod* refused = backlog_.Find(uid);
  if (refused != nullptr && !was_told(refused->nearest)) refused = nullptr;
  const report::SchedulerMessage message(*pod, ledger_);
  NodeFilter filter(*pod, *policy_, ledger_.AllowanceFor(*pod));
  report::Verdicts verdicts =
      report::JudgeNodes(ledger_.snapshot(), *pod, filter, [&](const NodeInfo& info, bool cards_would_do) {
        return message.ObstaclesOn(
            info, cards_would_do,
            refused != nullptr ? std::optional(refused->offered.Has(info.number)) : std::nullopt);
      });
  Diagnosis diagnosis{.cause = std::move(verdicts.overall), .has_better_remedy = verdicts.has_better_remedy};
  if (refused != nullptr) diagnosis.card_reason = report::ReasonOf(refused->nearest);
  const auto nodes_for = [&](const Pod& member) {
    const RefusedPod* its = backlog_.Find(member.uid);
    return its != nullptr ? NodesOfferedFor(*its) : verdicts.FittingNumbers();
  };
  if (std::optional<report::Cause> cause =
          report::WhyHeldBack(ledger_, *pod, verdicts.FittingNumbers(), nodes_for)) {
    const report::Reason reason = cause->reason;
    return Diagnosis{.cause = std::move(*cause), .card_reason = reason, .is_news = true};
  }
  if (!verdicts.fitting.empty()) {
    // Room that filter refused is kept for another pod.
    const bool is_kept =
        refused != nullptr && !refused->is_requeued && !report::NamesOtherRule(pod->condition.message);
    diagnosis.cause = is_kept ? report::CauseOf(refused->nearest)
                              : report::WhyFittingNodesWerePassed(*pod, verdicts.fitting.size(),
                                                                  verdicts.fitting.front()->node.name);
    return diagnosis;
  }
  const std::optional<Refusal> nearest =
      verdicts.refusing.empty() ? std::nullopt : verdicts.refusing.front().refusal;
  if (nearest) diagnosis.card_reason = report::ReasonOf(*nearest);
  diagnosis.is_news = verdicts.has_better_remedy || (nearest && refused == nullptr && !was_told(*nearest));
  return diagnosis;
}

std::vector<std::string> SchedulerCache::TakePodsWithVolumes() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(with_volumes_, {});
}

std::optional<Pod> SchedulerCache::AwaitingVolume(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  const Pod* pod = passed_with_volumes_.contains(uid) ? FindWaiting(uid) : nullptr;
  return pod != nullptr ? std::optional(*pod) : std::nullopt;
}

void SchedulerCache::KeepForVolume(const std::string& uid, const std::string& node, Time now) {
  const std::scoped_lock lock(mutex_);
  if (passed_with_volumes_.erase(uid) == 0) return;
  ledger_.DropPromise(uid, Purpose::kBind);
  ReserveForVolume(uid, node, now);
}

void SchedulerCache::ReserveForVolume(const std::string& uid, const std::string& node, Time now) {
  const Pod* pod = FindWaiting(uid);
  const NodeInfo* info = ledger_.FindNodeInfo(node);
  if (pod == nullptr || info == nullptr) return;
  ledger_.DropReservation(uid);
  std::optional<Pod> placed =
      PlaceIn(OccupancyFor(*pod, *info, kFiltering), *pod, *info, kFiltering).or_else([&] {
        return PlaceIn(OccupancyFor(*pod, *info, kFirm), *pod, *info, kFirm);
      });
  if (placed) {
    ledger_.PutPromise(std::move(*placed), {.purpose = Purpose::kVolume, .expires = now + kVolumeLength});
  }
}

const Pod* SchedulerCache::FindWaiting(const std::string& uid) const {
  const Pod* pod = ledger_.FindPod(uid);
  return pod != nullptr && !pod->is_ending && ledger_.NodesOf(uid).empty() ? pod : nullptr;
}

void SchedulerCache::CatchUp(Time now) {
  // All of them end first, so that none is in the way of a reservation that follows another.
  std::vector<Owner> expired;
  while (const Promise* hold = ledger_.promises().FirstHold()) {
    if (hold->terms.expires > now) break;
    ledger_.DropPromise(expired.emplace_back(hold->allocation.owner).uid(), Purpose::kBind);
  }
  for (const Owner& owner : expired) {
    if (passed_with_volumes_.contains(owner.uid())) ReserveForVolume(owner.uid(), owner.pod().node, now);
  }
  WelcomeNewNodes(now);
  policy_->Learn(ledger_.TakeTurnover(), ledger_.snapshot());
}

Occupancy SchedulerCache::OccupancyFor(const Pod& pod, const NodeInfo& info, PromiseScope scope) const {
  const auto is_its_own = [&](const Allocation& allocation) { return allocation.owner.uid() == pod.uid; };
  const bool counts_it = std::ranges::contains(ledger_.NodesOf(pod.uid), info.node.name);
  return WithPromises(counts_it ? OccupancyWithout(info, is_its_own) : info.occupancy, pod, info, scope);
}

Occupancy SchedulerCache::OccupancyOnceGone(const Pod& pod, const NodeInfo& info, PromiseScope scope,
                                            const std::vector<std::string>& gone) const {
  const auto goes = [&](const Allocation& allocation) {
    const Pod& other = allocation.owner.pod();
    return other.is_ending || other.uid == pod.uid || std::ranges::contains(gone, other.uid);
  };
  return WithPromises(OccupancyWithout(info, goes), pod, info, scope);
}

std::optional<Allowance> SchedulerCache::AllowanceOnceGone(const Pod& pod, PromiseScope scope,
                                                           const std::vector<std::string>& gone) const {
  std::optional<Allowance> allowance = ledger_.AllowanceFor(pod, scope);
  if (!allowance) return allowance;
  for (const std::string& uid : std::set(gone.begin(), gone.end())) {
    const Pod* other = ledger_.FindPod(uid);
    const Node* node = other != nullptr && other->ns == pod.ns && AsksForGpu(*other)
                           ? ledger_.FindNode(other->node)
                           : nullptr;
    if (node != nullptr)
      allowance->Refund(*other, QuotaUseOf(other->request, ChargeOf(*other, *node), *node));
  }
  return allowance;
}

std::optional<Pod> SchedulerCache::PlaceOnceGone(const Pod& pod, const NodeInfo& info, PromiseScope scope,
                                                 const std::vector<std::string>& gone) const {
  NodeFilter filter(pod, *policy_, AllowanceOnceGone(pod, scope, gone));
  return PlacedIn(OccupancyOnceGone(pod, info, scope, gone), pod, info, filter);
}

Occupancy SchedulerCache::WithPromises(Occupancy occupancy, const Pod& pod, const NodeInfo& info,
                                       PromiseScope scope) const {
  for (const Allocation* promised : ledger_.PromisesAgainst(pod, info.node.name, scope))
    Occupy(occupancy, *promised);
  return occupancy;
}

void SchedulerCache::BriefOnAllNodes(NodeFilter& filter, const Pod& pod, PromiseScope scope) const {
  std::vector<std::string> nodes = ledger_.NodesOf(pod.uid);
  nodes.append_range(ledger_.promises().Nodes());
  for (const std::string& node : nodes) {
    if (const NodeInfo* info = ledger_.FindNodeInfo(node))
      filter.Suppose(*info, OccupancyFor(pod, *info, scope));
  }
}

std::optional<Pod> SchedulerCache::PlaceIn(Occupancy occupancy, const Pod& pod, const NodeInfo& info,
                                           PromiseScope scope) const {
  NodeFilter filter = FilterFor(pod, scope);
  return PlacedIn(std::move(occupancy), pod, info, filter);
}

void SchedulerCache::Hold(NodeFilter& filter, const FilterArgs& args, std::size_t node, Time now) {
  const NodeInfo& info = *ledger_.FindNodeInfo(args.nodes[node]);
  if (auto fit = filter.Place(info)) {
    ledger_.DropPromise(args.pod.uid, Purpose::kRequeue);
    ledger_.DropPromise(args.pod.uid, Purpose::kWait);
    ledger_.PutPromise(PlacedOn(args.pod, info.node.name, std::move(fit->placement)),
                       {.purpose = Purpose::kBind, .expires = now + kHoldLength, .revision = args.revision});
  }
}

}  // namespace gpuslice::scheduler
