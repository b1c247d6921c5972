#include "scheduler/controllers/preemptor.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestTick = 200ms;
constexpr int kMostPursuedPerTick = 20;  // Of those that cost API calls or events.
constexpr auto kRetryInterval = 2s;

}  // namespace

void Preemptor::Tick() {
  bool has_idle_pods = false;
  if (evictor_.mode() == Preemption::kOff)
    cache_.WithLedger([&](const Ledger& ledger) { has_idle_pods = ledger.HasIdlePods(); });
  if (evictor_.mode() == Preemption::kOff && !has_idle_pods) return;
  const Time started = Clock::now();
  const SchedulerCache::PodsToPlan to_plan = cache_.PodsToPlanFor(started);
  if (to_plan.some_are_blocked && started >= next_poll_) {
    next_poll_ = started + kBudgetsAgeForBlocked;
    if (const auto refreshed = evictor_.RefreshBudgets(kBudgetsAgeForEvicting); !refreshed)
      trouble_.Report("cannot preempt: " + refreshed.error().Text());
  }
  int pursued = 0;
  for (auto uid = to_plan.uids.begin(); uid != to_plan.uids.end();) {
    if (pursued == kMostPursuedPerTick || Clock::now() - started > kLongestTick) return;
    const SchedulerCache::Plan plan = cache_.PlanEviction(
        *uid, [this](const Pod& pod) { return evictor_.ProtectionOf(pod); }, Clock::now());
    const bool has_work = plan.eviction || !plan.blockers.empty();
    pursued += has_work ? 1 : 0;
    const Result<bool> needs_new_plan = has_work ? Pursue(plan) : false;
    if (!needs_new_plan) {
      trouble_.Report("cannot preempt: " + needs_new_plan.error().Text());
      cache_.SetAside(*uid, Clock::now() + kRetryInterval);
    }
    if (needs_new_plan != true) ++uid;
  }
}

Result<bool> Preemptor::Pursue(const SchedulerCache::Plan& plan) {
  const Pod& pod = plan.pod;
  const bool may_evict = evictor_.MayEvict(plan.eviction ? plan.eviction->victims : Victims());
  if (evictor_.mode() == Preemption::kOff && !may_evict) {
    cache_.SetAside(pod.uid, Clock::now() + kBudgetsAgeForBlocked);
    return evictor_.RefreshBudgets(kBudgetsAgeForBlocked).transform([](bool) { return false; });
  }
  if (!plan.eviction || !plan.eviction->victims.empty()) {
    if (Result<bool> changed = evictor_.RefreshBudgets(kBudgetsAgeForEvicting); changed != false)
      return changed;
  }
  if (!plan.eviction) {
    evictor_.ReportBlockers(pod, plan.blockers);
    cache_.NoteBlocked(pod.uid);
    return false;
  }
  const Eviction& eviction = *plan.eviction;
  if (may_evict && cache_.RequeueIfOfferIsOld(eviction, Clock::now())) return false;
  if (Result<bool> found = evictor_.FindProtectedVictim(eviction.victims); found != false) return found;
  trouble_.Clear();
  if (!may_evict) {
    cache_.SetAside(pod.uid, eviction.victims.empty() ? Clock::now() + kRetryInterval : Time::max());
    if (!eviction.victims.empty()) evictor_.ReportWouldEvict(pod, eviction.victims);
    return false;
  }
  if (const Result<bool> moved = defragmenter_.MoveInstead(pod.uid, eviction.victims); moved != false)
    return moved.transform([](bool) { return false; });
  if (!evictor_.StillWaits(pod) || !cache_.BeginEviction(eviction, Clock::now())) {
    cache_.SetAside(pod.uid, Clock::now() + 1s);  // Our watch needs a moment to show why.
    return false;
  }
  const Result<> evicted = evictor_.EvictFor(eviction.placed, FullName(pod), eviction.victims);
  if (!evicted) cache_.InterruptEviction(pod.uid);
  return evicted.transform([] { return false; });
}

}  // namespace gpuslice::scheduler
