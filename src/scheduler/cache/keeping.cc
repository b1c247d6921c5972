// The part of SchedulerCache that keeps room for waiting pods as it frees up, so that smaller pods cannot
// overtake them for ever.
#include "placement/plan/awaited_room.h"
#include "scheduler/cache/cache.h"

namespace gpuslice::scheduler {
namespace {

constexpr int kMostKeepersTried = 16;  // Pods or gangs, in each round.
constexpr std::size_t kMostNodesComparedForKeeping = 32;
constexpr Duration kKeepingRetry = std::chrono::seconds(10);

Bytes MemoryOfCards(const std::vector<Card>& cards) {
  return std::ranges::fold_left(cards | std::views::transform(&Card::size), Bytes(), std::plus());
}

}  // namespace

const Promise* SchedulerCache::RoomKeptFor(const std::string& uid) const {
  const Promise* own = ledger_.promises().Find(uid, Allocation::State::kReserved);
  return own != nullptr && own->terms.purpose == Purpose::kWait ? own : nullptr;
}

// Nothing is kept while no pod is in sight that it would hold off.
bool SchedulerCache::MayKeepRoom(const RefusedPod& refused, Time now) const {
  if (options_.keep_percent == 0 || refused.is_over_quota ||
      (now >= refused.keeps_until && now < refused.keeps_again_at))
    return false;
  if (!refused.WaitsForGang() && !RoomWouldHelp(refused.nearest)) return false;
  const std::int32_t priority = refused.shape->priority;
  return now - refused.first_refused >= options_.keep_from_equals_after || ledger_.HasPodBelow(priority) ||
         backlog_.HasPodBelow(priority) || RoomKeptFor(refused.uid) != nullptr;
}

std::optional<AwaitedRoom> SchedulerCache::RoomToAwaitOn(const Pod& pod, const NodeInfo& info) const {
  std::vector<const Allocation*> promised;
  for (const Promise* other : ledger_.promises().On(info.node.name)) {
    const Allocation& its = other->allocation;
    if (its.state == Allocation::State::kReserved && its.owner.uid() != pod.uid &&
        its.owner.priority() >= pod.priority)
      promised.push_back(&its);
  }
  return info.node.cordoned ? std::nullopt : RoomToAwait(pod, info, promised);
}

bool SchedulerCache::KeepBestRoom(RefusedPod& refused, const Pod& pod, Time now) {
  std::vector<std::pair<Bytes, const NodeInfo*>> by_free;
  for (const std::size_t number : NodesOfferedFor(refused)) {
    const NodeInfo* info = ledger_.snapshot().NodeInfoNumbered(number);
    if (info == nullptr || !MayFit(pod.request, *info->node_class, Loads(info->occupancy.booked.size())))
      continue;
    Bytes taken = MemoryIn(info->occupancy.booked);
    for (const Promise* other : ledger_.promises().On(info->node.name))
      taken += MemoryIn(other->allocation.LoadsOn(info->node));
    by_free.emplace_back(MemoryOfCards(info->node_class->cards) - taken, info);
  }
  const std::size_t count = std::min(by_free.size(), kMostNodesComparedForKeeping);
  std::ranges::partial_sort(by_free, by_free.begin() + static_cast<std::ptrdiff_t>(count), std::greater(),
                            [](const auto& it) { return std::pair(it.first, it.second->number); });
  std::optional<AwaitedRoom> best;
  for (const auto& [free, info] : by_free | std::views::take(count)) {
    std::optional<AwaitedRoom> room = RoomToAwaitOn(pod, *info);
    if (room && (!best || room->lacking < best->lacking)) best = std::move(room);
  }
  if (best) Keep(refused, std::move(best->placed), now);
  return best.has_value();
}

void SchedulerCache::Keep(RefusedPod& refused, Pod placed, Time now) {
  if (now >= refused.keeps_until) {
    refused.keeps_until = now + options_.keep_for;
    refused.keeps_again_at = refused.keeps_until + options_.keep_for;
  }
  keepers_.insert(placed.uid);
  // The pods that it waits for still have their devices. Counted twice, those would close the node's other
  // cards.
  for (ContainerRequest& container : placed.request.containers) container.devices.clear();
  ledger_.PutPromise(std::move(placed),
                     {.purpose = Purpose::kWait,
                      .expires = refused.keeps_until,
                      .holds_off_equals = now - refused.first_refused >= options_.keep_from_equals_after});
}

// Room has appeared on this node, but too little for the pod. Returns whether it is now kept for it.
bool SchedulerCache::KeepIfNearer(RefusedPod& refused, const NodeInfo& info, Time now) {
  const Pod* pod = FindWaiting(refused.uid);
  const Promise* own = RoomKeptFor(refused.uid);
  if (pod == nullptr) return false;
  // The first in line need not wait for the next round. A gang must, since it keeps room for all or for none.
  if (own == nullptr && (!keepers_.empty() || refused.WaitsForGang() ||
                         ledger_.FindReservation(pod->uid) != nullptr || ledger_.WouldBorrow(*pod)))
    return false;
  std::optional<AwaitedRoom> room = RoomToAwaitOn(*pod, info);
  if (!room) return false;
  if (const NodeInfo* old = own != nullptr ? ledger_.FindNodeInfo(own->allocation.node()) : nullptr;
      old == &info) {
    if (room->placed.record == own->allocation.owner.pod().record) return false;
  } else if (const auto there = old != nullptr ? RoomToAwaitOn(*pod, *old) : std::nullopt;
             there && there->lacking <= room->lacking) {
    return false;
  }
  Keep(refused, std::move(room->placed), now);
  return true;
}

// The pod alone, or the members with which its gang could start. None if they have other room in sight.
std::vector<RefusedPod*> SchedulerCache::KeepersWith(RefusedPod& refused, const Pod& pod) {
  std::vector<RefusedPod*> all = {&refused};
  if (refused.WaitsForGang() && pod.member) {
    const Gang gang = ledger_.GangNamed(pod.member->gang);
    all = ReadyMembersOf(gang);
    all.resize(std::min(all.size(), static_cast<std::size_t>(std::max(gang.Needed(), 0))));
  }
  QuotaUse needs;
  for (const RefusedPod* each : all) {
    if (ledger_.FindReservation(each->uid) != nullptr && RoomKeptFor(each->uid) == nullptr) return {};
    needs += each->least_use;
  }
  const Standing standing = StandingOf(ledger_.AllowanceFor(pod), needs);
  return standing.is_over_quota || standing.borrowed_ratio > 0 ? std::vector<RefusedPod*>() : all;
}

bool SchedulerCache::KeepForAll(const std::vector<RefusedPod*>& all, Time now) {
  const auto keeps = [&](RefusedPod* each) {
    Promise* own = ledger_.FindReservation(each->uid);
    if (own == nullptr) return KeepBestRoom(*each, *ledger_.FindPod(each->uid), now);
    own->terms.holds_off_equals = now - each->first_refused >= options_.keep_from_equals_after;
    return true;
  };
  if (std::ranges::all_of(all, keeps)) return true;
  for (RefusedPod* each : all) {
    each->keeps_until = now;
    each->keeps_again_at = now + kKeepingRetry;
  }
  return false;
}

std::vector<SchedulerCache::Keeper> SchedulerCache::KeepRoom(Time now) {
  const std::scoped_lock lock(mutex_);
  Bytes most;
  for (const auto& [node_class, nodes] : ledger_.snapshot().NodeClasses())
    most += MemoryOfCards(node_class->cards) * nodes;
  most = MiB(UnitsToHold(most, MemoryUnit::kMiB) * options_.keep_percent / 100);
  std::set<std::string> kept;
  std::set<std::string> gangs_tried;
  Bytes asked;
  int tried = 0;
  for (RefusedPod& refused : backlog_.Pods()) {
    const Pod* pod = MayKeepRoom(refused, now) ? FindWaiting(refused.uid) : nullptr;
    if (pod == nullptr ||
        (refused.WaitsForGang() && pod->member && !gangs_tried.insert(pod->member->gang).second))
      continue;
    const std::vector<RefusedPod*> all = KeepersWith(refused, *pod);
    if (all.empty()) continue;
    Bytes with_it = asked;
    for (const RefusedPod* each : all) with_it += Bytes(each->least_use[QuotaResource::kMemory]);
    // The first in line may ask for more, or the largest pods would starve after all.
    if (++tried > kMostKeepersTried || (!kept.empty() && with_it > most)) break;
    if (!KeepForAll(all, now)) continue;
    asked = with_it;
    for (const RefusedPod* each : all) kept.insert(each->uid);
  }
  for (const std::string& uid : std::exchange(keepers_, kept)) {
    if (!kept.contains(uid)) ledger_.DropPromise(uid, Purpose::kWait);
  }
  std::vector<Keeper> keepers;
  for (const std::string& uid : kept) {
    const Promise& own = *RoomKeptFor(uid);
    keepers.push_back({.pod = kube::RefTo(own.allocation.owner.pod()),
                       .node = own.allocation.node(),
                       .until = own.terms.expires,
                       .holds_off_equals = own.terms.holds_off_equals});
  }
  return keepers;
}

}  // namespace gpuslice::scheduler
