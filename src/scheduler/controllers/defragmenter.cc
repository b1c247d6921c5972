#include "scheduler/controllers/defragmenter.h"

#include <fmt/format.h>

#include "report/pending/move_advice.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Duration kMoveRoundInterval = 250ms;
constexpr Duration kLongestMoveRound = 50ms;
constexpr Duration kMoveReportInterval = 1min;
constexpr Duration kMoveRetryInterval = 2s;
constexpr int kMostMovePlansChecked = 8;
// kube-scheduler offers filter every node that passes its own rules, unless it finds this many.
constexpr std::size_t kLeastNodesSampled = 100;

// kube-scheduler does not offer a node on which the pod lacks CPU or memory, which moves can free too. For
// those, and for the nodes outside its sample, the rules that we can check must do.
std::vector<std::size_t> NodesToClearFor(const GangMember& member, const Snapshot& cluster,
                                         SchedulingRules& rules) {
  const Pod& pod = member.owner.pod();
  std::vector<std::size_t> nodes;
  cluster.ForEachNodeInfo([&](const NodeInfo& info) {
    const bool may_be_unseen =
        member.nodes.size() >= kLeastNodesSampled || !Covers(info.occupancy.free, pod.request.host);
    if (!info.node.cards.empty() &&
        (std::ranges::binary_search(member.nodes, info.number) || (may_be_unseen && !pod.has_opaque_rules)) &&
        rules.MayRunOn(pod, info))
      nodes.push_back(info.number);
  });
  return nodes;
}

Victims AsVictims(const MovePlan& plan) {
  Victims victims;
  for (const Move& move : plan.Moves()) victims.push_back({.owner = move.from});
  return victims;
}

const Pod& FirstMemberOf(const SchedulerCache::MoveTask& task) {
  return task.input.members.front().owner.pod();
}

}  // namespace

void Defragmenter::Tick() {
  const Time started = Clock::now();
  if (started < next_round_) return;
  next_round_ = started + kMoveRoundInterval;
  const std::chrono::duration<double, std::ratio<3600>> hours =
      started - std::exchange(refilled_at_, started);
  budget_.Refill(hours.count() * moves_per_hour_);
  AnswerRequests();
  if (mode_ == Defragmentation::kOff) return;
  // A plan that fails speaks for the pods that are like it, so the list is taken again after each.
  for (std::set<std::string> tried; Clock::now() - started < kLongestMoveRound;) {
    const std::vector<std::string> uids = cache_.PodsToMoveFor(started);
    const auto next =
        std::ranges::find_if(uids, [&](const std::string& uid) { return tried.insert(uid).second; });
    if (next == uids.end()) return;
    if (const Result<> pursued = Pursue(*next); !pursued) {
      trouble_.Report("cannot move pods: " + pursued.error().Text());
      cache_.PutOffMoves(*next, Clock::now(), kMoveRetryInterval);
    }
  }
}

Result<bool> Defragmenter::MoveInstead(const std::string& uid, const Victims& victims) {
  bool has_movable_pods = false;
  cache_.WithLedger([&](const Ledger& ledger) { has_movable_pods = ledger.HasMovablePods(); });
  const auto is_idle = [](const Victim& it) { return it.grounds == Grounds::kIdle; };
  if (mode_ == Defragmentation::kOff || !has_movable_pods || std::ranges::all_of(victims, is_idle))
    return false;
  const std::optional<MoveTask> task = cache_.MoveTaskFor(uid, Clock::now());
  if (!task) return false;
  // The pods that preemption could evict anyway are moved in any mode, and whatever the budget.
  const bool moves_equals = mode_ == Defragmentation::kOn && MostMovesFor(*task) >= kMostMoves;
  return PlanChecked(*task, {.moves_equals = moves_equals}).and_then([&](const MovePlan& plan) {
    return plan.steps.empty() ? false : CarryOut(*task, plan);
  });
}

std::size_t Defragmenter::MostMovesFor(const MoveTask& task) const {
  std::vector<Pod> pods;
  for (const GangMember& member : task.input.members | std::views::take(task.input.needed))
    pods.push_back(member.owner.pod());
  return budget_.MostMovesFor(pods, task.input.cluster);
}

Result<MovePlan> Defragmenter::PlanChecked(const MoveTask& task, const Scope& scope) {
  SchedulingRules rules(task.input.cluster, nodes_.Traits(),
                        [&]() -> const auto& { return volumes_.Rules(); });
  GangInput input{
      .cluster = task.input.cluster.Fork(), .needed = task.input.needed, .reserved = task.input.reserved};
  for (const GangMember& member : task.input.members)
    input.members.push_back({.owner = member.owner, .nodes = NodesToClearFor(member, input.cluster, rules)});
  const std::unique_ptr<Policy> policy = cache_.CopyPolicy();
  for (int plans = 0; plans < kMostMovePlansChecked; ++plans) {
    MovePlan plan = PlanMoves(
        input, {.policy = *policy,
                .may_run_on = [&](const Pod& pod, const NodeInfo& info) { return rules.MayRunOn(pod, info); },
                .protection_of = [&](const Pod& pod) { return evictor_.ProtectionOf(pod); },
                .now = UnixSeconds(),
                .most_moves = scope.most_moves,
                .moves_equals = scope.moves_equals,
                .only = scope.only});
    if (plan.steps.empty() && !plan.staying.contains(Restraint::kBudget)) return plan;
    const Result<bool> is_outdated =
        evictor_.RefreshBudgets(plan.steps.empty() ? kBudgetsAgeForBlocked : kBudgetsAgeForEvicting)
            .and_then([&](bool has_changed) {
              return has_changed ? true : evictor_.FindProtectedVictim(AsVictims(plan));
            });
    if (is_outdated != true) return is_outdated.transform([&](bool) { return std::move(plan); });
  }
  return MovePlan();
}

Result<> Defragmenter::Pursue(const std::string& uid) {
  const Time began = Clock::now();
  const std::optional<MoveTask> task = cache_.MoveTaskFor(uid, began);
  if (!task) {
    cache_.PutOffMoves(uid, began, {});
    return {};
  }
  const bool is_on = mode_ == Defragmentation::kOn;
  const Scope scope = is_on ? Scope{.most_moves = MostMovesFor(*task)} : Scope();
  const Result<MovePlan> plan = scope.most_moves > 0 ? PlanChecked(*task, scope) : MovePlan();
  if (!plan) return std::unexpected(plan.error());
  if (plan->steps.empty()) {
    cache_.PutOffMoves(uid, began, {});
    return {};
  }
  trouble_.Clear();
  const Pod& pod = FirstMemberOf(*task);
  if (!is_on) {
    evictor_.Post(
        pod, "GPUWouldDefragment",
        fmt::format("Moving {} would let this pod start, but defragmentation is set only to report; "
                    "kubectl gpuslice defragment makes these moves",
                    report::DescribeMoves(*plan, task->input.cluster)));
    cache_.PutOffMoves(uid, began, kMoveReportInterval);
    return {};
  }
  if (task->has_old_offer && pod.has_opaque_rules) {
    cache_.RequeueForNewOffer(*task);
    return {};
  }
  return CarryOut(*task, *plan).transform([&](bool has_begun) {
    if (!has_begun) cache_.PutOffMoves(uid, began, {});
  });
}

Result<bool> Defragmenter::CarryOut(const MoveTask& task, const MovePlan& plan) {
  const Pod& pod = FirstMemberOf(task);
  if (!evictor_.StillWaits(pod) || !cache_.BeginMoves(task, plan, Clock::now())) return false;
  const std::vector<Move> moves = plan.Moves();
  const std::string whom = task.gang.empty() ? FullName(pod) : "the group " + task.gang;
  for (std::span rest(moves); !rest.empty(); rest = rest.subspan(1)) {
    const Move& move = rest.front();
    const Result<> evicted =
        evictor_.Evict(move.from.pod(), kEvictedForMoveEvent, report::WhyMoved(whom, move.to.node));
    if (!evicted) {
      // An eviction that got no answer may yet take effect, and its replacement would need the room.
      cache_.AbandonMoves(task, rest.subspan(evicted.error().code == Error::Code::kUnavailable ? 1 : 0),
                          Clock::now());
      return std::unexpected(evicted.error());
    }
    budget_.Spend(1);
    ++moves_;
  }
  evictor_.Post(pod, "GPUDefragmenting",
                fmt::format("Moving {}; the room is kept for this pod",
                            report::DescribeMoves(plan, task.input.cluster)));
  return true;
}

void Defragmenter::AnswerRequests() {
  std::vector<Pod> asking;
  std::map<std::string, std::string> answered;
  cache_.WithLedger([&](const Ledger& ledger) {
    for (const Pod* pod : ledger.WaitingWithMoveRequests()) {
      answered.insert(answered_.extract(pod->uid));
      if (ValueOf(answered, pod->uid) != pod->move_request->id) asking.push_back(*pod);
    }
  });
  answered_ = std::move(answered);
  for (const Pod& pod : asking) {
    Result<std::optional<MoveAnswer>> outcome = AnswerTo(pod);
    std::optional<MoveAnswer> answer = outcome ? *outcome : MoveAnswer{.refusal = outcome.error().Text()};
    if (!answer) continue;
    answer->id = answered_[pod.uid] = pod.move_request->id;
    // If this is lost, the command gives up and the room is released.
    client_.Send(
        kube::AnnotatePod(kube::RefTo(pod), ToJson({{kMoveAnswerAnnotation, WriteMoveAnswer(*answer)}}), 10s),
        [](const kube::Reply&) {});
  }
}

// The asker evicts, with its own rights. The plan is ours, so a request gets no more than the rules allow.
Result<std::optional<MoveAnswer>> Defragmenter::AnswerTo(const Pod& pod) {
  constexpr int kRequestsAtOnce = 5;
  const std::optional<MoveTask> task = cache_.MoveTaskFor(pod.uid, Clock::now());
  if (!task) return std::nullopt;
  if (!requests_.try_emplace(pod.ns, kRequestsAtOnce, 2 * kEvictionLength).first->second.Allows(Clock::now()))
    return UnavailableError("its namespace has asked for moves too often", "try again in two minutes");
  const Result<MovePlan> plan = PlanChecked(*task, {.only = pod.move_request->uids});
  if (!plan) return std::unexpected(plan.error());
  if (plan->steps.empty()) return DoesNotFitError(report::WhyNoMoves(*plan));
  if (!cache_.BeginMoves(*task, *plan, Clock::now()))
    return UnavailableError("the cluster has changed meanwhile", "run the command again");
  MoveAnswer answer;
  for (const Move& move : plan->Moves()) answer.nodes[move.from.uid()] = move.to.node;
  return answer;
}

}  // namespace gpuslice::scheduler
