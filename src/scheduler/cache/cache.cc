#include "scheduler/cache/cache.h"

#include <numeric>

#include "api/pod.h"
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

}  // namespace

void SchedulerCache::WithLedger(const std::function<void(Ledger&)>& use) {
  const std::scoped_lock lock(mutex_);
  use(ledger_);
}

FilterResult SchedulerCache::Filter(const FilterArgs& args, Time now) {
  const Pod& pod = args.pod;
  FilterResult result;
  if (!AsksForGpu(pod)) {
    result.passed.resize(args.nodes.size());
    std::ranges::iota(result.passed, std::size_t{0});
    return result;
  }
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  holds_.Drop(pod.uid);
  reservations_.Drop(pod.uid, Reservation::Kind::kVolume);
  passed_with_volumes_.erase(pod.uid);
  // Room that has just appeared goes to the more important pods that wait for it.
  if (backlog_.HasPodAbove(pod.priority)) {
    if (RefusedPod* refused = backlog_.Find(pod.uid)) refused->is_requeued = true;  // It is here already.
    CollectImprovements();
    for (int node = 0; node < kMostNodesHandedOutByFilter; ++node) HandOutOneNode(now);
  }
  NodeFilter filter = FilterFor(pod, kFiltering);
  filter.TrustKubeScheduler();
  BriefOnAllNodes(filter, pod, kFiltering);
  const Reservation* own = reservations_.Find(pod.uid);
  const NodeInfo* nominated =
      own != nullptr && own->is_nominated ? ledger_.FindNodeInfo(own->pod.node) : nullptr;
  Refusals refusals;
  NodeSet offered;
  bool has_unknown_node = false;
  result.passed.reserve(args.nodes.size());
  ledger_.ForEachNodeInfo(args.nodes, [&](std::size_t node, const NodeInfo* info) {
    if (info == nullptr) {
      refusals.Add(node, kUnknownNode);
      has_unknown_node = true;
    } else if (const auto refusal = filter.WhyNot(*info)) {
      refusals.Add(node, *refusal);
      offered.Add(info->number);
      if (info == nominated) result.nominated = node;
    } else {
      result.passed.push_back(node);
    }
  });
  result.rejections = std::move(refusals).Summarize();
  if (!result.passed.empty()) {
    backlog_.Remove(pod.uid);
    if (!pod.volume_claims.empty() && passed_with_volumes_.emplace(pod.uid, now).second)
      with_volumes_.push_back(pod.uid);
    if (result.passed.size() == 1) Hold(filter, args, result.passed.front(), now);
    return result;
  }
  RefusedPod& refused = NoteRefusal(pod, filter.LeastUse(), now);
  const Rejection* nearest = NearestOf(result.rejections);
  refused.nearest = nearest != nullptr ? nearest->refusal : kUnknownNode;
  refused.has_met_quota = refused.has_met_quota || refused.nearest.reason.cause == Refusal::Cause::kOverQuota;
  refused.offered = std::move(offered);
  refused.candidates = {};
  refused.has_unknown_node = has_unknown_node;
  return result;
}

std::vector<int> SchedulerCache::Prioritize(const FilterArgs& args, Time now) {
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  NodeFilter filter = FilterFor(args.pod, kRanking);
  filter.TrustKubeScheduler();
  BriefOnAllNodes(filter, args.pod, kRanking);
  std::vector<std::optional<double>> costs(args.nodes.size());
  ledger_.ForEachNodeInfo(args.nodes, [&](std::size_t node, const NodeInfo* info) {
    if (info != nullptr) costs[node] = filter.Cost(*info);
  });
  Scores scores = ScoresFor(args.nodes, costs);
  if (scores.best) Hold(filter, args, *scores.best, now);
  return std::move(scores.of_nodes);
}

Result<Booked> SchedulerCache::Book(const Pod& pod, const std::string& node, Time now) {
  const std::scoped_lock lock(mutex_);
  CatchUp(now);
  holds_.Drop(pod.uid);
  reservations_.Drop(pod.uid, Reservation::Kind::kVolume);
  reservations_.Drop(pod.uid, Reservation::Kind::kRequeue);
  passed_with_volumes_.erase(pod.uid);
  const NodeInfo* info = ledger_.FindNodeInfo(node);
  if (info == nullptr) return AsksForGpu(pod) ? Refused(kUnknownNode) : Result<Booked>();
  const auto place = [&](View view) {
    NodeFilter filter = FilterFor(pod, view);
    filter.TrustKubeScheduler();
    filter.Suppose(*info, OccupancyFor(pod, *info, view));
    return filter.Place(*info);
  };
  // A hold or a requeue is a guess and a bind is a fact, so those give way when nothing else is free.
  auto fit = place(kRanking).or_else([&](const Refusal&) { return place(kFirm); });
  if (!fit) return Refused(fit.error());
  Booked booked;
  if (!fit->placement.cards.empty()) {
    booked.annotations = PlacementAnnotations(pod, fit->placement, info->node, Stage::kBooked);
  }
  booked.id = ledger_.Book(PlacedOn(pod, node, std::move(fit->placement)));
  return booked;
}

std::optional<SchedulerCache::Blame> SchedulerCache::WhyNoNode(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  const Pod* pod = ledger_.FindPod(uid);
  if (pod == nullptr) return std::nullopt;
  const auto was_told = [&](const Refusal& refusal) {
    return pod->condition.message.contains(Describe(refusal));
  };
  // Filter was offered only the nodes that the pod may run on, so its answer is better while it stands.
  if (const RefusedPod* refused = backlog_.Find(uid);
      refused != nullptr && !refused->is_requeued && was_told(refused->nearest))
    return Blame{.cause = report::CauseOf(refused->nearest), .was_told = true};
  NodeFilter filter(*pod, *policy_, ledger_.AllowanceFor(*pod));
  Refusals refusals;
  std::vector<const Node*> nodes;
  bool fits = false;
  ledger_.ForEachNodeInfo([&](const NodeInfo& info) {
    const std::optional<Refusal> refusal = fits ? std::nullopt : filter.WhyNot(info);
    if (refusal) refusals.Add(nodes.size(), *refusal);
    nodes.push_back(&info.node);
    fits = !refusal;
  });
  const std::vector<Rejection> rejections = std::move(refusals).Summarize();
  const Rejection* nearest = NearestOf(rejections);
  if (fits || nearest == nullptr) return std::nullopt;
  std::vector<std::string> names;
  names.reserve(nearest->nodes.size());
  for (const std::size_t node : nearest->nodes) names.push_back(nodes[node]->name);
  // Only the first few are shown. Every instance must show the same, so that their events are one.
  std::ranges::partial_sort(names, names.begin() + std::min<std::ptrdiff_t>(std::ssize(names), 3));
  return Blame{.cause = report::AsOverallCause(report::CauseOf(nearest->refusal), names),
               .was_told = was_told(nearest->refusal)};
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
  holds_.Drop(uid);
  ReserveForVolume(uid, node, now);
}

void SchedulerCache::ReserveForVolume(const std::string& uid, const std::string& node, Time now) {
  const Pod* pod = FindWaiting(uid);
  const NodeInfo* info = ledger_.FindNodeInfo(node);
  if (pod == nullptr || info == nullptr) return;
  reservations_.Drop(uid);
  std::optional<Pod> placed =
      PlaceIn(OccupancyFor(*pod, *info, kFiltering), *pod, *info, kFiltering).or_else([&] {
        return PlaceIn(OccupancyFor(*pod, *info, kFirm), *pod, *info, kFirm);
      });
  if (placed) {
    reservations_.Put({.kind = Reservation::Kind::kVolume,
                       .pod = std::move(*placed),
                       .until = now + Reservation::kVolumeLife});
  }
}

const Pod* SchedulerCache::FindWaiting(const std::string& uid) const {
  const Pod* pod = ledger_.FindPod(uid);
  return pod != nullptr && !pod->is_ending && ledger_.NodesOf(uid).empty() ? pod : nullptr;
}

void SchedulerCache::CatchUp(Time now) {
  for (const Pod& held : holds_.TakeExpired(now)) {
    if (passed_with_volumes_.contains(held.uid)) ReserveForVolume(held.uid, held.node, now);
  }
  policy_->Learn(ledger_.TakeTurnover(), ledger_);
}

Occupancy SchedulerCache::OccupancyFor(const Pod& pod, const NodeInfo& info, View view) const {
  const bool counts_it = std::ranges::contains(ledger_.NodesOf(pod.uid), info.node.name);
  return WithPromises(counts_it ? ledger_.OccupancyWithout(pod.uid, info.node) : info.occupancy, pod, info,
                      view);
}

Occupancy SchedulerCache::OccupancyOnceGone(const Pod& pod, const NodeInfo& info, View view,
                                            const std::vector<std::string>& gone) const {
  Occupancy occupancy = EmptyOccupancy(info.node);
  for (const Pod* other : ledger_.PodsOn(info.node.name)) {
    const bool goes = other->is_ending || other->uid == pod.uid ||
                      (MayEvict(pod, *other) && std::ranges::contains(gone, other->uid));
    if (!goes) Occupy(occupancy, *other, info.node);
  }
  return WithPromises(std::move(occupancy), pod, info, view);
}

Occupancy SchedulerCache::WithPromises(Occupancy occupancy, const Pod& pod, const NodeInfo& info,
                                       View view) const {
  holds_.Charge(ledger_, info.node, pod.uid, view.holds, occupancy);
  for (const Pod* owner : reservations_.Against(pod, info.node.name, ledger_, view.requeues))
    Occupy(occupancy, *owner, info.node);
  return occupancy;
}

void SchedulerCache::BriefOnAllNodes(NodeFilter& filter, const Pod& pod, View view) const {
  std::vector<std::string> nodes = ledger_.NodesOf(pod.uid);
  nodes.append_range(holds_.Nodes());
  nodes.append_range(reservations_.Nodes());
  for (const std::string& node : nodes) {
    if (const NodeInfo* info = ledger_.FindNodeInfo(node))
      filter.Suppose(*info, OccupancyFor(pod, *info, view));
  }
}

std::optional<Pod> SchedulerCache::PlaceIn(Occupancy occupancy, const Pod& pod, const NodeInfo& info,
                                           View view) const {
  NodeFilter filter = FilterFor(pod, view);
  filter.Suppose(info, std::move(occupancy));
  auto fit = filter.Place(info);
  if (!fit) return std::nullopt;
  return PlacedOn(pod, info.node.name, std::move(fit->placement));
}

void SchedulerCache::Hold(NodeFilter& filter, const FilterArgs& args, std::size_t node, Time now) {
  const NodeInfo& info = *ledger_.FindNodeInfo(args.nodes[node]);
  if (auto fit = filter.Place(info)) {
    reservations_.Drop(args.pod.uid, Reservation::Kind::kRequeue);
    holds_.Put(PlacedOn(args.pod, info.node.name, std::move(fit->placement)), args.revision, now);
  }
}

}  // namespace gpuslice::scheduler
