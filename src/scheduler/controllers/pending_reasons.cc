#include "scheduler/controllers/pending_reasons.h"

#include "base/programs.h"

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
    for (const Pod* pod : ledger.Waiting()) {
      if (pod->condition.kind != SchedulingCondition::Kind::kNoNode) continue;
      kept.insert(entries_.extract(pod->uid));
      if (kept[pod->uid].stale <= now) queue_.push_back(kube::RefTo(*pod));
    }
    entries_ = std::move(kept);
  });
}

void PendingReasons::Review(const kube::Ref& pod, Time now) {
  const std::optional<SchedulerCache::Blame> blame = cache_.WhyNoNode(pod.uid);
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[pod.uid];
  entry.cause = blame.transform([](const SchedulerCache::Blame& it) { return it.cause; });
  entry.stale = now + kVerdictLife;
  if (!blame || blame->was_told) return;
  Time& said_until = entry.said_until[blame->cause.reason];
  if (said_until > now || !events_.Allows(now)) return;
  said_until = now + kEventLife;
  post_({.kind = "Pod",
         .object = pod,
         .reason = report::kUnavailableEvent,
         .message = "No card takes this pod: " + report::Sentence(blame->cause.advice) +
                    ". For each node's reason, run kubectl gpuslice explain",
         .component = kSchedulerProgram});
}

std::vector<report::Waiter> PendingReasons::Waiters() const {
  std::vector<report::Waiter> waiters;
  cache_.WithLedger([&](const Ledger& ledger) {
    const std::scoped_lock lock(mutex_);
    for (const Pod* pod : ledger.Waiting()) {
      const auto entry = pod->condition.kind == SchedulingCondition::Kind::kNoNode ? entries_.find(pod->uid)
                                                                                   : entries_.end();
      const report::Cause cause = (entry != entries_.end() ? entry->second.cause : std::nullopt)
                                      .value_or(report::CauseOf(pod->condition));
      waiters.push_back({.ns = pod->ns, .name = pod->name, .reason = cause.reason, .advice = cause.advice});
    }
  });
  return waiters;
}

}  // namespace gpuslice::scheduler
