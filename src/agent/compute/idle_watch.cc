#include "agent/compute/idle_watch.h"

#include <absl/time/time.h>
#include <fmt/format.h>

#include "base/programs.h"
#include "base/text.h"
#include "kube/events.h"

namespace gpuslice::agent {
namespace {

// The warning comes a tenth of the timeout ahead, and by this many seconds at most.
constexpr std::int64_t kLongestNotice = 600;

// Since any of its containers used any of its cards.
std::optional<std::int64_t> IdleSecondsOf(const std::string& uid, const std::vector<GpuTime>& times) {
  std::optional<std::int64_t> least;
  for (const GpuTime& time : times) {
    if (time.pod_uid == uid) least = std::min(least.value_or(time.idle_seconds), time.idle_seconds);
  }
  return least;
}

}  // namespace

void IdleWatch::Tick() {
  if (Clock::now() < next_round_) return;
  next_round_ = Clock::now() + std::chrono::seconds(1);
  known_.Refresh();
  std::optional<std::vector<GpuTime>> times;
  std::set<std::string> warned;
  std::set<std::string> idle;
  for (const auto& [uid, seen] : known_->pods) {
    const std::int64_t timeout =
        HoldsBooking(seen.pod) || seen.pod.claims ? choices_.IdleTimeoutOf(seen.pod) : 0;
    if (timeout == 0 || seen.pod.readiness == Readiness::kPending) continue;
    if (!times) times = state_.GpuTimes();
    const std::int64_t seconds = IdleSecondsOf(uid, *times).value_or(0);
    if (seconds < timeout - std::min(timeout / 10, kLongestNotice)) continue;
    if (!warned_.contains(uid) && !Warn(seen.pod, seconds, timeout)) continue;
    warned.insert(uid);
    if (seconds >= timeout) idle.insert(uid);
  }
  warned_ = std::move(warned);
  state_.SetIdlePods(std::move(idle));
}

bool IdleWatch::Warn(const Pod& pod, std::int64_t idle_seconds, std::int64_t timeout_seconds) {
  // The time also makes this event differ from an earlier one.
  const absl::Time since = absl::FromUnixNanos(UnixNanoseconds()) - absl::Seconds(idle_seconds);
  const std::string message = fmt::format(
      "This pod has not used its GPU since {}. Once that has lasted its idle timeout of {}, it is evicted if "
      "a waiting pod needs its room; use the GPU to keep it",
      absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", since, absl::UTCTimeZone()), ShortDuration(timeout_seconds));
  const Result<> posted = kube::PostEvent(client_, {.kind = "Pod",
                                                    .object = kube::RefTo(pod),
                                                    .reason = "GPUIdle",
                                                    .message = message,
                                                    .component = kAgentProgram});
  if (!posted) {
    trouble_.Report("cannot warn an idle pod, which is therefore not evicted: " + posted.error().Text());
    return false;
  }
  trouble_.Clear();
  log::Info(FullName(pod) + ": " + message);
  return true;
}

}  // namespace gpuslice::agent
