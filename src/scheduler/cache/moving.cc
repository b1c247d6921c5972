// The part of SchedulerCache that keeps room while pods are moved.
//
//   a plan --BeginMoves--> room is reserved for the waiting pod and for each replacement --the evictions-->
//   filter passes each replacement on its planned node, and the waiting pod is requeued once the others have
//   ended
//
// Nothing of this is stored. If a step does not come, its reservation runs out.
#include "api/mobility.h"
#include "scheduler/cache/cache.h"
#include "scheduler/cache/replan_interval.h"

namespace gpuslice::scheduler {
namespace {

// A node's labels and a disruption budget can change with no change to the ledger.
constexpr Duration kMovePlanLife = std::chrono::seconds(5);
constexpr Duration kMoveOfferLife = std::chrono::seconds(10);

}  // namespace

std::vector<std::string> SchedulerCache::PodsToMoveFor(Time now) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> uids;
  std::set<std::string> gangs;
  if (!ledger_.HasMovablePods()) return uids;
  for (const RefusedPod& refused : backlog_.Pods()) {
    const Time due =
        refused.plan_moves_at + (refused.moves_planned_for == ledger_.changes() ? kMovePlanLife : Duration());
    if (now < due || refused.is_requeued || refused.is_over_quota) continue;
    const Pod* pod = FindWaiting(refused.uid);
    if (pod == nullptr || !pod->may_preempt) continue;
    if (!refused.WaitsForGang() || (pod->member && gangs.insert(pod->member->gang).second))
      uids.push_back(refused.uid);
  }
  return uids;
}

std::optional<SchedulerCache::MoveTask> SchedulerCache::MoveTaskFor(const std::string& uid, Time now) {
  const std::scoped_lock lock(mutex_);
  RefusedPod* refused = backlog_.Find(uid);
  const Pod* pod = refused != nullptr && !refused->is_requeued ? FindWaiting(uid) : nullptr;
  if (pod == nullptr || !AsksForGpu(*pod) || ledger_.HasRoomInSight(*pod)) return std::nullopt;
  MoveTask task{.input = {.needed = 1}};
  std::vector<RefusedPod*> members = {refused};
  if (refused->WaitsForGang() && pod->member) {
    const Gang gang = ledger_.GangNamed(task.gang = pod->member->gang);
    members = ReadyMembersOf(gang);
    const auto wait = gang_waits_.find(task.gang);
    const bool is_backing_off = wait != gang_waits_.end() && wait->second.back_off > Duration() &&
                                now < wait->second.plan_at - kMovePlanLife;
    if (gang.size == 0 || !gang.StartsTogether() || members.empty() || is_backing_off ||
        gang_starts_.contains(task.gang))
      return std::nullopt;
    task.input.needed = static_cast<std::size_t>(gang.Needed());
  }
  for (const RefusedPod* member : members) {
    task.input.members.push_back(
        {.owner = Owner(*ledger_.FindPod(member->uid)), .nodes = NodesOfferedFor(*member)});
    task.has_old_offer = task.has_old_offer || now - member->since > kMoveOfferLife;
  }
  // A replacement's room counts against every pod, so it must not be taken from a less important one either.
  task.input.reserved = ledger_.FirmReservations();
  for (const auto& [node, owners] : ReservationsAgainst(LeastImportantOf(task.input))) {
    std::ranges::copy_if(owners, std::back_inserter(task.input.reserved),
                         [&](const Owner& it) { return RoomKeptFor(it.uid()) != nullptr; });
  }
  task.input.cluster = ledger_.snapshot().Fork();
  return task;
}

void SchedulerCache::PutOffMoves(const std::string& uid, Time began, Duration at_least) {
  const std::scoped_lock lock(mutex_);
  const RefusedPod* refused = backlog_.Find(uid);
  const Pod* pod = ledger_.FindPod(uid);
  if (refused == nullptr || pod == nullptr) return;
  const Time next =
      Clock::now() + std::max(at_least, ReplanInterval(began, backlog_.Size(), kLongestWaitForEvictionPlan));
  for (RefusedPod& other : backlog_.Pods()) {
    const Pod* its =
        other.shape == refused->shape && other.ns == pod->ns ? ledger_.FindPod(other.uid) : nullptr;
    const bool is_like = its != nullptr && its->request.host == pod->request.host &&
                         its->node_rules == pod->node_rules && its->exclusions == pod->exclusions &&
                         its->volume_claims == pod->volume_claims && !its->member && !pod->member;
    if (&other != refused && !is_like) continue;
    other.plan_moves_at = next;
    other.moves_planned_for = ledger_.changes();
  }
}

void SchedulerCache::RequeueForNewOffer(const MoveTask& task) {
  const std::scoped_lock lock(mutex_);
  for (const GangMember& member : task.input.members) {
    if (RefusedPod* refused = backlog_.Find(member.owner.uid())) Requeue(*refused, member.owner.pod());
  }
}

bool SchedulerCache::BeginMoves(const MoveTask& task, const MovePlan& plan, Time now) {
  HandOutRoom(now);
  const std::vector<Move> moves = plan.Moves();
  if (!ReserveForMoves(moves, now)) return false;
  GangPlan whole{.leaving = plan.leaving};
  for (const MovePlan::Step& step : plan.steps) whole.placed.push_back(step.placed);
  for (const Move& move : moves) whole.victims.push_back({.owner = move.from});
  if (!task.gang.empty() && StartGang(task.gang, whole, now)) return true;

  const std::scoped_lock lock(mutex_);
  const Pod& planned = whole.placed.front();
  const RefusedPod* refused = task.gang.empty() ? backlog_.Find(planned.uid) : nullptr;
  const Pod* pod = refused != nullptr && !refused->is_requeued ? FindWaiting(planned.uid) : nullptr;
  const NodeInfo* info = ledger_.FindNodeInfo(planned.node);
  std::vector<std::string> gone;
  gone.reserve(moves.size() + plan.leaving.size());
  for (const Move& move : moves) gone.push_back(move.from.uid());
  for (const Owner& other : plan.leaving) gone.push_back(other.uid());
  std::optional<Pod> placed = pod != nullptr && info != nullptr && !ledger_.HasRoomInSight(*pod)
                                  ? PlaceOnceGone(*pod, *info, kEvicting, gone)
                                  : std::nullopt;
  if (!placed) DropMoves(moves);
  if (placed) ReserveForEviction(std::move(*placed), {.awaited = std::move(gone)}, now);
  return placed.has_value();
}

void SchedulerCache::AbandonMoves(const MoveTask& task, std::span<const Move> unmade, Time now) {
  const std::scoped_lock lock(mutex_);
  DropMoves(unmade);
  if (!task.gang.empty()) GiveUpGangStart(task.gang, now);
  if (task.gang.empty()) ledger_.DropPromise(task.input.members.front().owner.uid(), Purpose::kEviction);
}

bool SchedulerCache::ReserveForMoves(std::span<const Move> moves, Time now) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [position, move] : std::views::enumerate(moves)) {
    if (!IsStillFree(move, moves)) {
      DropMoves(moves.first(static_cast<std::size_t>(position)));
      return false;
    }
    ledger_.PutPromise(
        move.to, {.purpose = Purpose::kMove, .expires = now + kEvictionLength, .awaited = {move.from.uid()}});
  }
  return true;
}

// The plan is of a moment ago.
bool SchedulerCache::IsStillFree(const Move& move, std::span<const Move> all) const {
  const Pod* moved = ledger_.FindPod(move.from.uid());
  const NodeInfo* info = ledger_.FindNodeInfo(move.to.node);
  if (moved == nullptr || moved->is_ending || moved->restraint != Restraint::kNone || info == nullptr ||
      ledger_.promises().Find(move.to.uid, Allocation::State::kReserved) != nullptr)
    return false;
  Occupancy room = OccupancyWithout(*info, [&](const Allocation& it) {
    return std::ranges::contains(all, it.owner.uid(), [](const Move& each) { return each.from.uid(); });
  });
  for (const Promise* promise : ledger_.promises().On(info->node.name)) {
    // Filter is unauthenticated, so only the hold of a pod that the watch shows counts.
    const Purpose purpose = promise->terms.purpose;
    const bool counts = purpose == Purpose::kBind
                            ? ledger_.FindPod(promise->allocation.owner.uid()) != nullptr
                            : purpose != Purpose::kWait;
    if (counts && ledger_.IsOutstanding(*promise)) Occupy(room, promise->allocation);
  }
  const std::optional<Placement> located = Locate(move.to, info->node);
  return located && FitsAsPlaced(move.to.request, *located, info->node, room.booked, room.booked);
}

void SchedulerCache::DropMoves(std::span<const Move> moves) {
  for (const Move& move : moves) ledger_.DropPromise(move.to.uid, Purpose::kMove);
}

// A replacement keeps the node of the plan, unless kube-scheduler's own rules have taken that away.
void SchedulerCache::NarrowForMove(const FilterArgs& args, FilterResult& result) const {
  const auto is_held_for_sibling = [&](const Promise* move) {
    return std::ranges::any_of(ledger_.promises().On(move->allocation.node()), [&](const Promise* it) {
      return it->terms.purpose == Purpose::kBind && it->allocation.owner.pod().lineage == args.pod.lineage;
    });
  };
  std::vector<const Promise*> moves = ledger_.MovesFor(args.pod);
  std::ranges::stable_sort(moves, {}, is_held_for_sibling);
  for (const Promise* move : moves) {
    const auto planned = std::ranges::find(result.passed, move->allocation.node(),
                                           [&](std::size_t node) { return args.nodes[node]; });
    if (planned == result.passed.end()) continue;
    result.passed = {*planned};
    return;
  }
}

void SchedulerCache::NoteHeir(const Pod& placed, Booked& booked) {
  const std::vector<const Promise*> moves = ledger_.MovesFor(placed);
  if (moves.empty()) return;
  const auto rank = [&](const Promise* it) {
    return std::pair(it->allocation.node() == placed.node,
                     it->allocation.owner.pod().record == placed.record);
  };
  for (const Promise* move : moves) ledger_.FindReservation(move->allocation.owner.uid())->terms.heir.clear();
  ledger_.FindReservation(std::ranges::max(moves, {}, rank)->allocation.owner.uid())->terms.heir = placed.uid;
  booked.annotations[kMovedAnnotation] = std::to_string(UnixSeconds());
}

bool SchedulerCache::IsMoveOver(const Promise& move) const {
  const Pod* heir = ledger_.FindPod(move.terms.heir);
  return heir != nullptr && !heir->node.empty();
}

std::optional<std::vector<std::size_t>> SchedulerCache::NodesOfferedTo(const std::string& uid) {
  const std::scoped_lock lock(mutex_);
  const RefusedPod* refused = backlog_.Find(uid);
  return refused != nullptr ? std::optional(NodesOfferedFor(*refused)) : std::nullopt;
}

std::unique_ptr<Policy> SchedulerCache::CopyPolicy() {
  const std::scoped_lock lock(mutex_);
  return policy_->Copy();
}

}  // namespace gpuslice::scheduler
