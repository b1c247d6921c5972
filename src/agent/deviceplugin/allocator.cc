#include "agent/deviceplugin/allocator.h"

#include <fmt/format.h>

#include "agent/deviceplugin/recovery.h"
#include "api/pod.h"
#include "api/records.h"
#include "base/log.h"
#include "base/text.h"
#include "model/quoted.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

// The kubelet and the agent hear of a pod at the same time, so the cache is often a moment behind.
constexpr Duration kWaitForWatch = 100ms;
constexpr Duration kCallTimeout = 5s;
// The kubelet reports a pod's status at once and, if that fails, every 10 s.
constexpr Duration kWaitForStatus = 12s;
constexpr Duration kAuditInterval = 5s;
// A pod that is edited all the time must not hold up the node's admission.
constexpr int kMostConditionalWrites = 8;

Error Undecided(std::string cause) {
  return {.code = Error::Code::kUnavailable, .cause = std::move(cause), .remedy = "create the pod again"};
}

// A refusal ends a pod that has yet to start. One that runs keeps its grant, and the kubelet asks again.
std::string UidToRefuse(const Pod& pod) { return pod.phase == Phase::kWaiting ? pod.uid : ""; }

Error NobodyWaits(const AllocateCall& call, const Matches& matches) {
  const std::string text =
      fmt::format("no pod that the kubelet is admitting asks for {} of {}", call.count, call.resource);
  if (matches.strangers.empty()) {
    return {.code = Error::Code::kNotFound,
            .cause = text,
            .remedy = "if a pod failed with this, create it again"};
  }
  return {.code = Error::Code::kNotFound,
          .cause = fmt::format("{}, among those that the API server shows. It lacks {}: a deleted pod, or a "
                               "static pod, which cannot "
                               "share a GPU",
                               text, Shorten(Join(matches.strangers, ", "), 300)),
          .remedy = "use a DaemonSet"};
}

Error CannotTellApart(const Matches& matches) {
  std::vector<std::string> names;
  names.reserve(matches.candidates.size());
  for (const Candidate& candidate : matches.candidates) names.push_back(FullName(candidate.pod->pod));
  return Undecided("cannot tell which of " + Shorten(Join(names, ", "), 300) + " the kubelet is admitting");
}

}  // namespace

Result<Delivery> Allocator::Allocate(const AllocateCall& call) {
  const std::chrono::seconds patience = options_.timeout;
  const Time started = Clock::now();
  const Time deadline = started + patience;
  const std::unique_lock turn(one_at_a_time_, patience);
  if (!turn) return FailedError("another Allocate is still waiting", "create the pod again");

  if (const NodeState::Snapshot known = state_.Take();
      MayHaveServedPredecessor(call.resource, known.pods, known.grants))
    Recover(call.resource);
  Attempt attempt{
      .call = call, .half_time = started + (Duration(patience) / 2), .api_answers_since = Clock::now()};
  // The last may be a passing one, so the commonest is reported.
  std::map<std::string, std::pair<int, Error>> hindrances;
  bool awaits_room = false;
  while (true) {
    attempt.timeout = std::clamp(std::chrono::ceil<Duration>(deadline - Clock::now()), 100ms, kCallTimeout);
    Outcome outcome = Try(attempt, Source::kCache);
    const bool watch_had_time = Clock::now() - started >= kWaitForWatch;
    if (!outcome && watch_had_time) outcome = Try(attempt, Source::kApiServer);
    if (outcome) return std::move(*outcome);

    const Setback& setback = outcome.error();
    ++hindrances.try_emplace(setback.error.cause, 0, setback.error).first->second.first;
    const Duration pause = watch_had_time ? 250ms : 20ms;
    if (!setback.is_final && Clock::now() + pause < deadline && !call.is_cancelled()) {
      if (watch_had_time && setback.error.code == Error::Code::kDoesNotFit &&
          !std::exchange(awaits_room, true))
        log::Info("waiting for room that an ending pod may free: " + setback.error.cause);
      Sleep({}, pause);
      continue;
    }
    // A kubelet that hung up is restarting, and may ask again for the same pod.
    if (!setback.pod_uid.empty() && !call.is_cancelled()) {
      state_.ChangeGrants(
          [&](Grants& grants) { grants[setback.pod_uid] = {.refused = true, .made = Clock::now()}; });
    }
    const auto commonest =
        std::ranges::max_element(hindrances, {}, [](const auto& entry) { return entry.second.first; });
    const Error error =
        setback.is_final
            ? setback.error
            : commonest->second.second.Within(fmt::format("gave up after {} s: ", patience / 1s));
    log::Warn("refused an Allocate: " + error.Text());
    return std::unexpected(error);
  }
}

bool Allocator::BetweenCalls(const std::function<void()>& change) {
  const std::unique_lock turn(one_at_a_time_, std::try_to_lock);
  if (turn) change();
  return turn.owns_lock();
}

void Allocator::Recover(const std::string& resource) {
  const auto checkpoint = ReadCheckpoint(options_.device_plugin_folder);
  if (!checkpoint) {
    log::Debug("going by the pods' annotations alone: " + checkpoint.error().Text());
    return;
  }
  state_.ChangeGrants([&](Grants& grants) {
    RecoverGrants(grants, checkpoint->replies, resource, state_.node(), Clock::now());
  });
}

void Allocator::Audit() {
  if (Clock::now() < next_audit_ || !state_.KnowsPods()) return;
  next_audit_ = Clock::now() + kAuditInterval;
  if (!state_.HasStrayGrants(Clock::now() - kAuditInterval)) return;
  if (const auto known = ListAfresh(kCallTimeout); !known) log::Debug(known.error().Text());
}

std::unexpected<Allocator::Setback> Allocator::Fail(Error error, bool is_final, std::string pod_uid) {
  return std::unexpected(
      Setback{.error = std::move(error), .is_final = is_final, .pod_uid = std::move(pod_uid)});
}

bool Allocator::ShowsRejections(const Attempt& attempt, Source source) {
  return source == Source::kApiServer && Clock::now() - attempt.api_answers_since > kWaitForStatus;
}

std::expected<Candidate, Allocator::Setback> Allocator::Identify(Matches matches, const Attempt& attempt,
                                                                 Source source) {
  const bool fresh = source == Source::kApiServer;
  if (ShowsRejections(attempt, source)) {
    DropSuccessors(matches);
    // A refused pod that has not failed was not the one that the kubelet was admitting: its predecessor was.
    state_.ChangeGrants([&](Grants& grants) {
      for (const std::string& uid : matches.refused) grants.erase(uid);
    });
  }
  if (!matches.refused.empty())
    return Fail(Undecided("the API server does not show yet that a refused pod has failed"));
  // A kubelet that has lost its checkpoint asks again for a container that it restarts.
  if (fresh && matches.candidates.empty() && matches.strangers.empty() && matches.forgotten.size() == 1)
    return matches.forgotten.front();
  const bool may_lack_the_pod =
      !matches.strangers.empty() || (matches.some_name_may_be_reused && Clock::now() < attempt.half_time);
  if (matches.candidates.empty() || (!fresh && may_lack_the_pod))
    return Fail(NobodyWaits(attempt.call, matches), fresh);
  if (matches.candidates.size() > 1) return Fail(CannotTellApart(matches));
  return matches.candidates.front();
}

Allocator::Outcome Allocator::Try(Attempt& attempt, Source source) {
  const AllocateCall& call = attempt.call;
  const bool fresh = source == Source::kApiServer;
  const auto listed = ListKubeletPods(options_.pod_resources_socket);
  if (!listed) return Fail(listed.error());
  if (listed->empty()) return Fail(NobodyWaits(call, {}), fresh);
  const Result<NodeState::Snapshot> known = fresh ? ListAfresh(attempt.timeout) : state_.Take();
  if (!known) {
    // An API server that we cannot reach may not be hearing from the kubelet either.
    attempt.api_answers_since = Clock::now();
    return Fail(known.error());
  }

  const auto candidate = Identify(
      MatchAllocate(call.resource, call.count, *listed, known->pods, known->grants), attempt, source);
  if (!candidate) return std::unexpected(candidate.error());
  const NodePod& seen = *candidate->pod;
  const Pod& pod = seen.pod;

  const auto decision =
      Decide(pod, state_.NodeNow(), known->pods, known->grants, known->claims, TightestFit());
  if (!decision) {
    // The processes of a pod that was deleted by force keep its instance in the way for a moment.
    const bool awaits_instance = pod.record && IsIsolated(pod.request);
    const bool room_is_coming = !ShowsRejections(attempt, source) && RoomWouldHelp(decision.error()) &&
                                (awaits_instance || SomeGrantIsEnding(*listed, known->pods, known->grants));
    const char* hint = pod.record || pod.legacy ? ""
                                                : " (it came with no card chosen: it has nodeName, or its "
                                                  "scheduler does not call gpuslice-scheduler)";
    const Advice advice = AdviceOn(decision.error());
    return Fail({.code = Error::Code::kDoesNotFit,
                 .cause = fmt::format("pod {} {} {}: {}", FullName(pod), kDoesNotFitWords, state_.node().name,
                                      advice.cause),
                 .remedy = advice.remedy + hint},
                fresh && !room_is_coming, fresh ? UidToRefuse(pod) : "");
  }
  // The scheduler must see a new placement before the pod uses it.
  const bool needs_writing = decision->origin != Grant::Origin::kAsBooked || attempt.writes > 0 ||
                             (seen.record_has_changed && !known->grants.contains(pod.uid));
  // The cache may lack a booking that a new placement would take, or still show this pod's predecessor.
  if (!fresh && (needs_writing || (seen.name_may_be_reused && !IsStillThere(pod, attempt)))) {
    return Fail(Undecided("the agent's view of " + FullName(pod) + " is out of date"));
  }
  return (needs_writing ? Record(attempt, seen, decision->placement) : std::expected<void, Setback>())
      .and_then([&] { return Serve(call, *candidate, *decision); });
}

Result<NodeState::Snapshot> Allocator::ListAfresh(Duration timeout) {
  const Time asked = Clock::now();
  std::string version;
  auto list = kube::ListAs<NodePod>(client_, kube::PodsOnNode(state_.node().name), timeout,
                                    NodePodReader(state_.node()), &version);
  if (!list) return std::unexpected(kube::ErrorOf(list.error()).Within("cannot list this node's pods: "));
  return state_.WithList(std::move(*list), kube::ToRevision(version), asked);
}

// An API server that stays silent must not fail a booked pod, so in the end the cache is believed.
bool Allocator::IsStillThere(const Pod& pod, const Attempt& attempt) {
  const kube::Reply reply = client_.Do(kube::GetPod(kube::RefTo(pod), 1s));
  if (!reply) return reply.error().status != 404 && Clock::now() > attempt.half_time;
  return TextAt(ParseJson(*reply).value_or(nullptr), "metadata", "uid") == pod.uid;
}

// A write that has failed may land later, with cards that are no longer the pod's. So each is for one version
// of the pod, and each after the first is sure to change that version.
std::expected<void, Allocator::Setback> Allocator::Record(Attempt& attempt, const NodePod& seen,
                                                          const Placement& placement) {
  const Pod& pod = seen.pod;
  TextMap annotations = PlacementAnnotations(pod, placement, state_.node(), Stage::kGranted);
  StampAnnotations(annotations, UnixNanoseconds());
  if (attempt.writes > 0) annotations[kRetryAnnotation] = std::to_string(UnixNanoseconds());
  const std::string version = ++attempt.writes <= kMostConditionalWrites ? seen.version : "";
  const kube::Reply written =
      client_.Do(kube::AnnotatePod(kube::RefTo(pod), ToJson(annotations), attempt.timeout, version));
  if (written) return {};
  const int status = written.error().status;
  return Fail(kube::ErrorOf(written.error()).Within("cannot record the card of " + FullName(pod) + ": "),
              status == 403 || status == 413 || status == 422, UidToRefuse(pod));
}

Allocator::Outcome Allocator::Serve(const AllocateCall& call, const Candidate& candidate,
                                    const Decision& decision) {
  const Pod& pod = candidate.pod->pod;
  state_.ChangeGrants([&](Grants& grants) {
    Grant& grant =
        grants.try_emplace(pod.uid, Grant{.origin = decision.origin, .made = Clock::now()}).first->second;
    grant.placement = decision.placement;
    grant.served.emplace(candidate.container->name, call.resource);
    grant.pod = pod;
  });
  log::Info(fmt::format("container {} of {} gets {}", candidate.container->name, FullName(pod),
                        Join(decision.placement.cards.at(candidate.container->name), ",")));
  return deliver_(*candidate.pod, *candidate.container, decision.placement)
      .transform_error([&](const Error& error) {
        return Setback{.error = error, .is_final = true, .pod_uid = UidToRefuse(pod)};
      });
}

}  // namespace gpuslice::agent
