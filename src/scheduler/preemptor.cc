#include "scheduler/preemptor.h"

#include <format>

#include "base/text.h"
#include "scheduler/evictor.h"
#include "scheduler/program.h"
#include "scheduler/waker.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetryInterval = 5s;
// Nodes that were offered longer ago may have been tainted, or filled with other pods, since.
constexpr auto kOfferLife = 10s;
// From the last victim's end. A pod that does not come by then has another trouble.
constexpr auto kTimeToArrive = 60s;
// One that does not even fit by then has lost the room, to a pod that was already on its way or that skipped
// us.
constexpr auto kTimeToFit = Holds::kLength + 1s;
constexpr std::size_t kMostSpared = 50;

std::string VictimList(const Eviction& eviction) {
  std::vector<std::string> names(std::from_range, eviction.victims | std::views::transform(FullName));
  std::ranges::sort(names);
  return std::format("{} from {}", FirstFew(names, 8), eviction.placed.node);
}

}  // namespace

void Preemptor::Tick() {
  if (mode_ == Preemption::kOff) return;
  EndWhatIsOver();
  const auto is_due = [&](const std::string& uid) {
    const auto attempt = attempts_.find(uid);
    return attempt == attempts_.end() ||
           (!attempt->second.has_reservation && attempt->second.next_try <= Clock::now());
  };
  for (const Books::Claim& claim : books_.Claims(is_due)) {
    Attempt& attempt = attempts_[claim.pod.uid];
    attempt.next_try = Clock::now() + kRetryInterval;
    if (const Result<> pursued = Pursue(claim, attempt)) {
      trouble_.Clear();
    } else {
      trouble_.Report("cannot preempt: " + pursued.error());
    }
  }
}

void Preemptor::EndWhatIsOver() {
  for (auto next = attempts_.begin(); next != attempts_.end();) {
    const std::string& uid = next->first;
    Attempt& attempt = next->second;
    bool is_over = false;
    books_.WithLedger([&](const Ledger& ledger) {
      const Pod* pod = ledger.FindPod(uid);
      is_over = pod == nullptr || !pod->node.empty() || pod->is_ending;
      if (std::ranges::any_of(attempt.victims,
                              [&](const std::string& victim) { return ledger.FindPod(victim) != nullptr; }))
        attempt.victims_seen = Clock::now();
    });
    const auto waited = Clock::now() - attempt.victims_seen;
    if (attempt.has_reservation &&
        (is_over || waited > kTimeToArrive || (waited > kTimeToFit && books_.IsRefused(uid)))) {
      EndReservation(uid, attempt);
    }
    next = is_over ? attempts_.erase(next) : std::next(next);
  }
}

void Preemptor::EndReservation(const std::string& uid, Attempt& attempt) {
  books_.EndReservation(uid);
  attempt.has_reservation = false;
}

Result<> Preemptor::Pursue(const Books::Claim& claim, Attempt& attempt) {
  const auto found = FindAllowed(claim, attempt);
  if (!found) return std::unexpected(found.error());
  const std::optional<Eviction>& eviction = *found;
  if (!eviction) return {};
  if (mode_ == Preemption::kReport) {
    if (!eviction->victims.empty()) {
      PostOnce(claim.pod, attempt, "GPUWouldPreempt",
               std::format("Evicting {} would make room for this pod, but preemption is set only to report",
                           VictimList(*eviction)));
    }
    return {};
  }
  if (Clock::now() - claim.offered > kOfferLife) {
    client_.Send(RequeueCall(kube::RefTo(claim.pod)),
                 [](const kube::Reply&) {});  // If it fails, the next try repeats it.
    return {};
  }
  return StillWaits(client_, claim.pod) ? Carry(*eviction, attempt) : Result<>();
}

Result<std::optional<Eviction>> Preemptor::FindAllowed(const Books::Claim& claim, Attempt& attempt) {
  std::set<std::string> spared;
  while (spared.size() < kMostSpared) {
    std::optional<Eviction> eviction = books_.PlanEviction(claim, spared);
    if (!eviction) break;
    const Result<std::string> protected_uid = FindProtected(client_, eviction->victims);
    if (!protected_uid) return std::unexpected(protected_uid.error());
    if (protected_uid->empty()) return eviction;
    spared.insert(*protected_uid);
  }
  if (!spared.empty()) {
    PostOnce(claim.pod, attempt, "GPUPreemptionBlocked",
             "Less important pods could make room for this pod, but a PodDisruptionBudget or an admission "
             "rule forbids evicting them");
  }
  return std::nullopt;
}

Result<> Preemptor::Carry(const Eviction& eviction, Attempt& attempt) {
  const Pod& pod = eviction.placed;
  books_.Reserve(pod);
  attempt.has_reservation = true;
  attempt.victims.clear();
  attempt.victims_seen = Clock::now();
  for (const Pod& victim : eviction.victims) {
    const kube::Reply evicted = client_.Do(kube::EvictPod(kube::RefTo(victim), false));
    if (!evicted && evicted.error().status != 404) {
      EndReservation(pod.uid, attempt);
      return std::unexpected(evicted.error().message);
    }
    attempt.victims.push_back(victim.uid);
    if (evicted) {
      Post(victim, "GPUPreempted",
           std::format(
               "Evicted to make room on a card of {} for {}, whose priority of {} is above this pod's {}",
               pod.node, FullName(pod), pod.priority, victim.priority));
    }
  }
  if (!eviction.victims.empty()) {
    Post(pod, "GPUPreempting",
         std::format("Evicted {}; the room is kept for this pod", VictimList(eviction)));
  }
  return {};
}

void Preemptor::Post(const Pod& pod, const std::string& reason, const std::string& message) {
  log::Info(FullName(pod) + ": " + message);
  post_({.kind = "Pod",
         .object = kube::RefTo(pod),
         .reason = reason,
         .message = message,
         .component = kProgram});
}

void Preemptor::PostOnce(const Pod& pod, Attempt& attempt, const std::string& reason,
                         const std::string& message) {
  if (attempt.reasons_posted.insert(reason).second) Post(pod, reason, message);
}

}  // namespace gpuslice::scheduler
