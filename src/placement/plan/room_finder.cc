#include "placement/plan/room_finder.h"

#include <ranges>

#include "model/isolation.h"

namespace gpuslice {
namespace {

// A bound pod shows what its claims were allocated, and not which cards they would take. Those of the same
// models will do.
Pod ReplacementOf(const Pod& pod, const Node& node) {
  Pod replacement = pod;
  replacement.uid = MoveUid(pod.uid);
  if (!HasClaimForGpu(pod)) return replacement;
  Selector same{.annotation = "its claim", .match = Selector::Match::kExactModel};
  for (const auto& [card, load] : std::views::zip(node.cards, ChargeOf(pod, node))) {
    if (load.pods > 0) same.values.push_back(card.model);
  }
  replacement.request.selectors.push_back(std::move(same));
  return replacement;
}

std::optional<Pod> PlaceOn(const Pod& pod, NodeFilter& filter, const NodeInfo& info) {
  if (!Covers(info.occupancy.free, pod.request.host)) return std::nullopt;
  auto fit = filter.Place(info);
  return fit ? std::optional(PlacedOn(pod, info.node.name, std::move(fit->placement))) : std::nullopt;
}

}  // namespace

RoomFinder::RoomFinder(Snapshot& cluster, const Policy& policy, NodeRule may_run_on,
                       std::span<const std::size_t> nodes)
    : cluster_(cluster), policy_(policy), may_run_on_(may_run_on) {
  for (const std::size_t number : nodes) {
    const NodeInfo* info = cluster.NodeInfoNumbered(number);
    if (info == nullptr) continue;
    if (const Headroom free = HeadroomOf(*info); free.card_memory > 0)
      vacancies_.push_back({.node = number, .free = free});
  }
}

bool RoomFinder::HasRoomFor(const Allocation& allocation, const NodeInfo& info) {
  const Pod& pod = allocation.owner.pod();
  const auto is_elsewhere = [&](const Spot& spot) {
    return spot.node != info.number && may_run_on_(pod, *cluster_.NodeInfoNumbered(spot.node));
  };
  if (std::ranges::any_of(SpotsFor(pod), is_elsewhere)) return true;
  Loads booked = info.occupancy.booked;
  for (const Slice& slice : allocation.slices) {
    // A MIG instance can go to another position on the same card.
    if (slice.mig_slices == 0) booked[slice.card].memory = info.node.cards[slice.card].size;
  }
  return MayFit(pod.request, *info.node_class, booked) && may_run_on_(pod, info);
}

std::optional<Pod> RoomFinder::Place(const Pod& pod) { return PlaceAtBest(pod, pod); }

std::expected<std::vector<Move>, Owner> RoomFinder::Relocate(std::vector<Allocation> movers,
                                                             const Occupancy* before) {
  std::ranges::stable_sort(movers, std::greater(), [](const Allocation& it) {
    return std::ranges::fold_left(it.slices | std::views::transform(&Slice::memory), Bytes(), std::plus());
  });
  std::optional<Occupancy> home = before != nullptr ? std::optional(*before) : std::nullopt;
  std::vector<Move> moves;
  for (const Allocation& mover : movers) {
    const Pod& pod = mover.owner.pod();
    const Pod replacement = ReplacementOf(pod, cluster_.FindNodeInfo(pod.node)->node);
    // Its own node has its image already.
    std::optional<Pod> placed = home ? PlaceAtHome(pod, replacement, *home) : std::nullopt;
    if (!placed) placed = PlaceAtBest(pod, replacement);
    if (!placed) return std::unexpected(mover.owner);
    cluster_.Add(Owner(*placed), Allocation::State::kReserved);
    moves.push_back({.from = mover.owner, .to = std::move(*placed)});
  }
  return moves;
}

const std::vector<RoomFinder::Spot>& RoomFinder::SpotsFor(const Pod& pod) {
  const Request& request = pod.request;
  const ContainerRequest& first = request.containers.front();
  std::deque<Ranking>& alike = rankings_[absl::HashOf(first.memory.value, first.cards,
                                                      request.host.millicores, request.host.memory.count())];
  if (const auto known = std::ranges::find(alike, request, &Ranking::request); known != alike.end())
    return known->spots;
  std::vector<Spot>& spots = alike.emplace_back(request).spots;
  const Headroom needs = HeadroomFor(request);
  std::optional<NodeFilter> filter;
  for (const Vacancy& vacancy : vacancies_) {
    if (!vacancy.free.Covers(needs)) continue;
    const NodeInfo& info = *cluster_.NodeInfoNumbered(vacancy.node);
    if (!MayFit(request, *info.node_class, info.occupancy.booked)) continue;
    if (!filter) filter.emplace(pod, policy_);
    if (const std::optional<double> cost = filter->Cost(info))
      spots.push_back({.cost = *cost, .node = vacancy.node});
  }
  std::ranges::stable_sort(spots, {}, &Spot::cost);
  return spots;
}

std::optional<Pod> RoomFinder::PlaceAtBest(const Pod& pod, const Pod& as_placed) {
  NodeFilter filter(as_placed, policy_, cluster_.AllowanceOf(pod));
  for (const Spot& spot : SpotsFor(pod)) {
    const NodeInfo& info = *cluster_.NodeInfoNumbered(spot.node);
    if (!MayFit(pod.request, *info.node_class, info.occupancy.booked) || info.node.name == pod.node ||
        !may_run_on_(pod, info))
      continue;
    if (std::optional<Pod> placed = PlaceOn(as_placed, filter, info)) return placed;
  }
  return std::nullopt;
}

std::optional<Pod> RoomFinder::PlaceAtHome(const Pod& pod, const Pod& replacement, Occupancy& before) {
  const NodeInfo& info = *cluster_.FindNodeInfo(pod.node);
  Occupancy room = info.occupancy;
  for (const auto& [load, earlier] : std::views::zip(room.booked, before.booked))
    load = Larger(load, earlier);
  if (!MayFit(pod.request, *info.node_class, room.booked) || !may_run_on_(pod, info)) return std::nullopt;
  NodeFilter filter(replacement, policy_, cluster_.AllowanceOf(pod));
  filter.Suppose(info, std::move(room));
  std::optional<Pod> placed = PlaceOn(replacement, filter, info);
  if (placed) AddTo(before.booked, ChargeOf(*placed, info.node));
  return placed;
}

}  // namespace gpuslice
