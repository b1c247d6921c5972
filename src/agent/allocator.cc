#include "agent/allocator.h"

#include <format>

#include "base/log.h"
#include "base/text.h"
#include "dialect/pod.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

// The kubelet and the agent hear of a pod at the same time, so the cache is often a moment behind.
constexpr Duration kWaitForWatch = 100ms;
constexpr Duration kCallTimeout = 5s;

std::string NobodyWaits(const AllocateCall& call, const Matches& matches) {
  const std::string text =
      std::format("no pod that the kubelet is admitting asks for {} of {}", call.count, call.resource);
  if (matches.strangers.empty()) return text + "; if a pod failed with this, create it again";
  return std::format(
      "{}, among those that the API server shows. It lacks {}: a deleted pod, or a static pod, which cannot "
      "share a GPU; use a DaemonSet",
      text, Shorten(Join(matches.strangers, ", "), 300));
}

std::string CannotTellApart(const Matches& matches) {
  std::vector<std::string> names;
  names.reserve(matches.candidates.size());
  for (const Candidate& candidate : matches.candidates) names.push_back(FullName(candidate.pod->pod));
  return "cannot tell which of " + Shorten(Join(names, ", "), 300) +
         " the kubelet is admitting; create the pod again";
}

}  // namespace

Result<Delivery> Allocator::Allocate(const AllocateCall& call) {
  const Time started = Clock::now();
  const Time deadline = started + patience_;
  const std::unique_lock turn(one_at_a_time_, patience_);
  if (!turn) return std::unexpected("another Allocate is still waiting; create the pod again");

  while (true) {
    Outcome outcome = Try(call, Source::kCache, kCallTimeout);
    const bool watch_had_time = Clock::now() - started >= kWaitForWatch;
    if (!outcome && watch_had_time) {
      outcome = Try(call, Source::kApiServer,
                    std::clamp(std::chrono::ceil<Duration>(deadline - Clock::now()), 100ms, kCallTimeout));
    }
    if (outcome) return std::move(*outcome);

    const Setback& setback = outcome.error();
    const Duration pause = watch_had_time ? 250ms : 20ms;
    if (!setback.is_final && Clock::now() + pause < deadline && !call.is_cancelled()) {
      std::this_thread::sleep_for(pause);
      continue;
    }
    // A kubelet that hung up is restarting, and may ask again for the same pod.
    if (!setback.pod_uid.empty() && !call.is_cancelled()) {
      state_.ChangeGrants(
          [&](Grants& grants) { grants[setback.pod_uid] = {.refused = true, .made = Clock::now()}; });
    }
    const std::string message = setback.is_final
                                    ? setback.message
                                    : std::format("gave up after {} s: {}", patience_ / 1s, setback.message);
    log::Warn("refused an Allocate: " + message);
    return std::unexpected(message);
  }
}

Allocator::Outcome Allocator::Try(const AllocateCall& call, Source source, Duration timeout) {
  const auto setback = [](std::string message, bool is_final = false, std::string uid = "") {
    return std::unexpected(
        Setback{.message = std::move(message), .is_final = is_final, .pod_uid = std::move(uid)});
  };
  const bool fresh = source == Source::kApiServer;
  const auto listed = ListKubeletPods(pod_resources_socket_);
  if (!listed) return setback(listed.error());
  if (listed->empty()) return setback(NobodyWaits(call, {}), fresh);
  const Result<NodeState::Snapshot> known = fresh ? ListAfresh(timeout) : state_.Take();
  if (!known) return setback(known.error());

  const Matches matches = MatchAllocate(call.resource, call.count, *listed, known->pods, known->grants);
  if (matches.candidates.empty() || (!fresh && !matches.strangers.empty())) {
    return setback(NobodyWaits(call, matches), fresh);
  }
  if (matches.candidates.size() > 1) return setback(CannotTellApart(matches));
  const Candidate& candidate = matches.candidates.front();
  const Pod& pod = candidate.pod->pod;

  const auto decision = Decide(pod, state_.NodeNow(), known->pods, known->grants, TightestFit());
  if (!decision) {
    const bool room_is_coming =
        RoomWouldHelp(decision.error()) && SomeGrantIsEnding(*listed, known->pods, known->grants);
    const char* hint = pod.record || pod.legacy ? ""
                                                : " (it came with no card chosen: it has nodeName, or its "
                                                  "scheduler does not call gpuslice-scheduler)";
    return setback(std::format("pod {} does not fit {}: {}{}", FullName(pod), state_.node().name,
                               gpuslice::Describe(decision.error()), hint),
                   fresh && !room_is_coming, fresh ? pod.uid : "");
  }
  // The cache may lack a booking that a new placement would take, or still show this pod's predecessor.
  if (!fresh && (decision->origin != Grant::Origin::kAsBooked ||
                 (candidate.pod->name_may_be_reused && WasReplaced(pod)))) {
    return setback("the agent's view of " + FullName(pod) + " is out of date; create the pod again");
  }
  return Serve(call, candidate, *decision, timeout);
}

Result<NodeState::Snapshot> Allocator::ListAfresh(Duration timeout) {
  const Time asked = Clock::now();
  auto list = kube::ListAs<NodePod>(client_, kube::PodsOnNode(state_.node().name), timeout,
                                    NodePodReader(state_.node()));
  if (!list) return std::unexpected("cannot list this node's pods: " + list.error().message);
  NodeState::Snapshot known{.pods = ByUid(std::move(*list))};
  state_.ChangeGrants([&](Grants& grants) {
    DropEndedGrants(grants, known.pods, asked);
    known.grants = grants;
  });
  return known;
}

// An API server that does not answer must not stop a booked pod, so the cache is then believed.
bool Allocator::WasReplaced(const Pod& pod) {
  const kube::Reply reply = client_.Do(kube::GetPod(kube::RefTo(pod), 1s));
  if (!reply) return reply.error().status == 404;
  return TextAt(ParseJson(*reply).value_or(nullptr), "metadata", "uid") != pod.uid;
}

Allocator::Outcome Allocator::Serve(const AllocateCall& call, const Candidate& candidate,
                                    const Decision& decision, Duration timeout) {
  const Pod& pod = candidate.pod->pod;
  const Node& node = state_.node();
  // The scheduler must see a new placement before the pod uses it.
  if (decision.origin != Grant::Origin::kAsBooked) {
    TextMap annotations = PlacementAnnotations(pod, decision.placement, node, Stage::kGranted);
    StampAnnotations(annotations, UnixNanoseconds());
    const kube::Reply written = client_.Do(kube::AnnotatePod(kube::RefTo(pod), ToJson(annotations), timeout));
    if (!written) {
      return std::unexpected(
          Setback{.message = "cannot record the card of " + FullName(pod) + ": " + written.error().message,
                  .is_final = written.error().status == 403,
                  .pod_uid = pod.uid});
    }
  }
  state_.ChangeGrants([&](Grants& grants) {
    Grant& grant =
        grants.try_emplace(pod.uid, Grant{.origin = decision.origin, .made = Clock::now()}).first->second;
    grant.placement = decision.placement;
    grant.served.emplace(candidate.container->name, call.resource);
    grant.pod = pod;
  });
  log::Info(std::format("container {} of {} gets {}", candidate.container->name, FullName(pod),
                        Join(decision.placement.cards.at(candidate.container->name), ",")));
  return deliver_(pod, *candidate.container, decision.placement).transform_error([&](std::string error) {
    return Setback{.message = std::move(error), .is_final = true, .pod_uid = pod.uid};
  });
}

}  // namespace gpuslice::agent
