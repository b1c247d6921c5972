#include "scheduler/controllers/pending_reasons.h"

#include "base/programs.h"
#include "report/pending/held_back.h"
#include "report/pending/verdicts.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kNodesJudgedPerTick = 5000;
constexpr auto kVerdictLife = 3s;
constexpr auto kEventLife = 61min;  // The API server keeps one for an hour.

}  // namespace

void PendingReasons::Tick(Time now) {
  if (queue_.empty()) QueueStalePods(now);
  for (std::size_t judged = 0; judged < pods_per_tick_ && !queue_.empty(); ++judged) {
    Review(queue_.front(), now);
    queue_.pop_front();
  }
}

void PendingReasons::QueueStalePods(Time now) {
  cache_.WithLedger([&](const Ledger& ledger) {
    pods_per_tick_ = std::clamp<std::size_t>(kNodesJudgedPerTick / (ledger.NodeCount() + 1), 1, 100);
    const std::scoped_lock lock(mutex_);
    std::map<std::string, Entry> kept;
    absl::flat_hash_map<std::size_t, Time> untried;
    for (const Pod* pod : ledger.Waiting()) {
      if (pod->condition.kind == SchedulingCondition::Kind::kNotTried) {
        const auto known = untried_since_.find(absl::HashOf(pod->uid));
        untried.emplace(absl::HashOf(pod->uid), known != untried_since_.end() ? known->second : now);
      }
      if (pod->condition.kind != SchedulingCondition::Kind::kNoNode) continue;
      kept.insert(entries_.extract(pod->uid));
      if (kept[pod->uid].stale <= now) queue_.push_back(kube::RefTo(*pod));
    }
    entries_ = std::move(kept);
    untried_since_ = std::move(untried);
    last_queued_ = now;
  });
}

void PendingReasons::Review(const kube::Ref& pod, Time now) {
  const std::optional<SchedulerCache::Diagnosis> diagnosis = cache_.WhyNoNode(pod.uid);
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[pod.uid];
  entry.diagnosis = diagnosis;
  entry.stale = now + kVerdictLife;
  if (!diagnosis || !diagnosis->is_news) return;
  Time& said_until = entry.said_until[{diagnosis->card_reason, diagnosis->has_better_remedy}];
  if (said_until > now || !events_.Allows(now)) return;
  said_until = now + kEventLife;
  post_(
      {.kind = "Pod",
       .object = pod,
       .reason = report::kUnavailableEvent,
       .message = "No card takes this pod: " + diagnosis->cause.advice.Text() + report::kUnavailableEventEnd,
       .component = kSchedulerProgram});
}

report::Waiter PendingReasons::Describe(const Pod& pod) const {
  report::Cause cause = report::CauseOf(pod.condition);
  report::Reason card_reason = cause.reason;
  const auto entry =
      pod.condition.kind == SchedulingCondition::Kind::kNoNode ? entries_.find(pod.uid) : entries_.end();
  if (const auto diagnosis = entry != entries_.end() ? entry->second.diagnosis : std::nullopt) {
    cause = diagnosis->cause;
    card_reason = diagnosis->card_reason;
  }
  cause = report::WhyNotScheduled(pod).value_or(std::move(cause));
  if (const auto since = untried_since_.find(absl::HashOf(pod.uid));
      cause.reason == report::Reason::kNotTried && since != untried_since_.end()) {
    cause = report::WhyNotTried(last_queued_ - since->second);
  }
  return {.ns = pod.ns,
          .name = pod.name,
          .reason = cause.reason,
          .card_reason = card_reason,
          .advice = std::move(cause.advice),
          .kept = report::RoomKeptFor(pod)};
}

std::vector<report::Waiter> PendingReasons::Waiters() const {
  std::vector<report::Waiter> waiters;
  cache_.WithLedger([&](const Ledger& ledger) {
    const std::scoped_lock lock(mutex_);
    const std::vector<const Pod*> pods = ledger.Waiting();
    waiters.reserve(pods.size());
    for (const Pod* pod : pods) waiters.push_back(Describe(*pod));
  });
  return waiters;
}

}  // namespace gpuslice::scheduler
