#include "scheduler/controllers/preemptor.h"

#include <fmt/format.h>

#include "base/programs.h"
#include "base/text.h"
#include "report/cause.h"
#include "scheduler/controllers/evictor.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestTick = 200ms;
constexpr int kMostPursuedPerTick = 20;  // Of those that cost API calls or events.
constexpr auto kRetryInterval = 2s;
constexpr auto kBudgetsAgeForEvicting = 1s;
constexpr auto kBudgetsAgeForBlocked = 5s;

std::string VictimList(const Eviction& eviction) {
  std::vector<std::string> names(std::from_range, eviction.victims | std::views::transform(FullName));
  std::ranges::sort(names);
  return fmt::format("{} from {}", FirstFew(names, 8), eviction.placed.node);
}

bool EvictsOnlyIdlePods(const Eviction& eviction) {
  return !eviction.victims.empty() && eviction.idle.size() == eviction.victims.size();
}

std::string WhyEvicted(const Pod& victim, const Eviction& eviction) {
  const Pod& pod = eviction.placed;
  return fmt::format(
      "Evicted to make room on a card of {} for {}, {}", pod.node, FullName(pod),
      eviction.idle.contains(victim.uid)
          ? "because this pod has not used its GPU for longer than its idle timeout"
          : fmt::format("whose priority of {} is above this pod's {}", pod.priority, victim.priority));
}

std::string DescribeBlockers(const std::set<Protection>& blockers) {
  std::vector<std::string> budgets;
  std::vector<std::string> rules;
  for (const Protection& blocker : blockers) (blocker.is_budget ? budgets : rules).push_back(blocker.name);
  return "Idle or less important pods could make room for this pod, but " +
         (budgets.empty() ? "an admission rule forbids evicting them: " + FirstFew(rules, 1)
                          : "a PodDisruptionBudget forbids evicting them: " + FirstFew(budgets, 3));
}

JsonObject BudgetsAnnotation(const std::set<Protection>& blockers) {
  constexpr std::size_t kMostNamed = 100;
  std::set<std::string> names;
  for (const Protection& blocker : blockers) names.insert_range(blocker.budgets);
  if (names.empty()) return {};
  return {{report::kBudgetsAnnotation, Join({std::from_range, names | std::views::take(kMostNamed)}, ",")}};
}

}  // namespace

void Preemptor::Tick() {
  bool has_idle_pods = false;
  if (mode_ == Preemption::kOff)
    cache_.WithLedger([&](const Ledger& ledger) { has_idle_pods = ledger.HasIdlePods(); });
  if (mode_ == Preemption::kOff && !has_idle_pods) return;
  const Time started = Clock::now();
  const SchedulerCache::PodsToPlan to_plan = cache_.PodsToPlanFor(started);
  if (to_plan.some_are_blocked && started >= next_poll_) {
    next_poll_ = started + kBudgetsAgeForBlocked;
    if (const auto refreshed = RefreshBudgets(kBudgetsAgeForEvicting); !refreshed)
      trouble_.Report("cannot preempt: " + refreshed.error().Text());
  }
  int pursued = 0;
  for (auto uid = to_plan.uids.begin(); uid != to_plan.uids.end();) {
    if (pursued == kMostPursuedPerTick || Clock::now() - started > kLongestTick) return;
    const SchedulerCache::Plan plan = cache_.PlanEviction(
        *uid, [this](const Pod& pod) { return budgets_.ProtectionOf(pod); }, Clock::now());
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
  // An idle timeout is the wish of a pod's own namespace, and holds whatever the mode.
  const bool may_evict = mode_ == Preemption::kOn || (plan.eviction && EvictsOnlyIdlePods(*plan.eviction));
  if (mode_ == Preemption::kOff && !may_evict) {
    cache_.SetAside(pod.uid, Clock::now() + kBudgetsAgeForBlocked);
    return RefreshBudgets(kBudgetsAgeForBlocked).transform([](bool) { return false; });
  }
  if (!plan.eviction || !plan.eviction->victims.empty()) {
    if (Result<bool> changed = RefreshBudgets(kBudgetsAgeForEvicting); changed != false) return changed;
  }
  if (!plan.eviction) {
    Post(pod, "GPUPreemptionBlocked", DescribeBlockers(plan.blockers), BudgetsAnnotation(plan.blockers));
    cache_.NoteBlocked(pod.uid);
    return false;
  }
  const Eviction& eviction = *plan.eviction;
  if (may_evict && cache_.RequeueIfOfferIsOld(eviction, Clock::now())) return false;
  if (Result<bool> found = FindProtectedVictim(eviction); found != false) return found;
  trouble_.Clear();
  if (!may_evict) {
    cache_.SetAside(pod.uid, eviction.victims.empty() ? Clock::now() + kRetryInterval : Time::max());
    if (!eviction.victims.empty()) {
      Post(pod, "GPUWouldPreempt",
           fmt::format("Evicting {} would make room for this pod, but preemption is set only to report",
                       VictimList(eviction)));
    }
    return false;
  }
  if (!StillWaits(client_, pod) || !cache_.BeginEviction(eviction, Clock::now())) {
    cache_.SetAside(pod.uid, Clock::now() + 1s);  // Our watch needs a moment to show why.
    return false;
  }
  return Carry(eviction).transform([] { return false; });
}

Result<bool> Preemptor::FindProtectedVictim(const Eviction& eviction) {
  for (const Pod& victim : eviction.victims) {
    const auto tried = WhyNotEvictable(client_, victim);
    if (!tried) return std::unexpected(tried.error());
    const std::optional<Protection>& protection = *tried;
    if (!protection) continue;
    // A budget that is newer than our list is better known by its name, and for all its pods.
    if (Result<bool> changed = protection->is_budget ? RefreshBudgets(0s) : false; changed != false)
      return changed;
    budgets_.NoteRefused(victim, *protection);
    return true;
  }
  return false;
}

Result<bool> Preemptor::RefreshBudgets(Duration age) {
  return budgets_.Refresh(client_, age).transform([&](Budgets::Change change) {
    if (change == Budgets::Change::kLooser) cache_.ProtectionsLoosened();
    return change != Budgets::Change::kNone;
  });
}

Result<> Preemptor::Carry(const Eviction& eviction) {
  const Pod& pod = eviction.placed;
  for (const Pod& victim : eviction.victims) {
    const kube::Reply evicted = client_.Do(kube::EvictPod(kube::RefTo(victim), false));
    if (!evicted && evicted.error().status != 404) {
      cache_.InterruptEviction(pod.uid);
      return std::unexpected(kube::ErrorOf(evicted.error()));
    }
    if (!evicted) continue;
    budgets_.NoteEvicted(victim);
    Post(victim, "GPUPreempted", WhyEvicted(victim, eviction));
  }
  if (!eviction.victims.empty()) {
    Post(pod, "GPUPreempting",
         fmt::format("Evicted {}; the room is kept for this pod", VictimList(eviction)));
  }
  return {};
}

void Preemptor::Post(const Pod& pod, const std::string& reason, const std::string& message,
                     JsonObject annotations) {
  log::Info(FullName(pod) + ": " + message);
  post_({.kind = "Pod",
         .object = kube::RefTo(pod),
         .reason = reason,
         .message = message,
         .component = kSchedulerProgram,
         .annotations = std::move(annotations)});
}

}  // namespace gpuslice::scheduler
