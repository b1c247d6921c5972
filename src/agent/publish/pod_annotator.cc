#include "agent/publish/pod_annotator.h"

#include <fmt/format.h>

#include "api/pod.h"
#include "api/records.h"
#include "base/programs.h"
#include "base/text.h"
#include "kube/events.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTimeout = 10s;
constexpr const char* kIgnoredReason = "GPUOptionIgnored";

std::string CardList(const Placement& placement) {
  std::set<std::string> ids;
  for (const auto& [container, cards] : placement.cards) ids.insert(cards.begin(), cards.end());
  return Join({ids.begin(), ids.end()}, ", ");
}

// The kubelet calls no plugin for a container that asks only for amounts in the node's status. Our scheduler
// keeps such a pod away, but others do not. Returns what to tell its owner, or "".
std::string WhyPassedOver(const Pod& pod, const Grant* grant, const std::set<std::string>& status_only) {
  if (pod.phase != Phase::kStarted || status_only.empty()) return "";
  for (const ContainerRequest& container : pod.request.containers) {
    const auto is_its = [&](const auto& served) { return served.first == container.name; };
    const std::string count = MissingCount(container, status_only);
    if (count.empty() || (grant != nullptr && std::ranges::any_of(grant->served, is_its))) continue;
    return fmt::format(
        "Container {} started with no card, because this node does not list its amount as devices; add the "
        "line \"{}: 1\" to its resources.limits, as gpuslice's webhook does, and create the pod again",
        container.name, count);
  }
  return "";
}

std::vector<kube::Event> EventsFor(const Pod& pod, const Grant* grant,
                                   const std::optional<Placement>& located,
                                   const std::set<std::string>& status_only,
                                   const PodAnnotator::WarningsOf& warnings_of) {
  std::vector<kube::Event> events;
  const auto add = [&](bool warning, std::string reason, std::string message) {
    events.push_back({.kind = "Pod",
                      .object = kube::RefTo(pod),
                      .warning = warning,
                      .reason = std::move(reason),
                      .message = std::move(message),
                      .component = kAgentProgram});
  };
  if (std::string why = WhyPassedOver(pod, grant, status_only); !why.empty())
    add(true, "GPUNotGiven", std::move(why));
  if (grant == nullptr || !located) {
    if (pod.phase != Phase::kStarted) return events;
    add(true, "GPUUnknown",
        "This pod runs with no known card, so its share is booked on every card of the node: " +
            FirstOf({pod.request.flaw.Text(),
                     pod.record_is_newer ? WhyBookedOnEveryCard(pod) + "; " + kRemedyForNewer : "",
                     "it started without gpuslice-agent, or its card is gone; create it again"}));
    return events;
  }
  std::vector<std::string> warnings = pod.request.warnings;
  warnings.append_range(warnings_of(pod));
  if (!warnings.empty()) add(true, kIgnoredReason, Join(warnings, ". "));
  if (grant->origin == Grant::Origin::kPlaced) {
    add(false, "GPUPlacedByAgent",
        "This pod skipped gpuslice-scheduler, so the node's agent placed it on " + CardList(*located));
  }
  if (grant->origin == Grant::Origin::kMoved) {
    add(true, "GPUMoved",
        "The card that this pod was booked on had no room or was out of service, so it was moved to " +
            CardList(*located));
  }
  const auto overriding =
      std::ranges::find(pod.request.containers, true, &ContainerRequest::overrides_visible_devices);
  if (overriding != pod.request.containers.end()) {
    add(true, "GPUAssignmentOverridden",
        fmt::format("Container {0} sets {1}, which overrides the card that it was given. "
                    "CUDA_VISIBLE_DEVICES keeps CUDA on "
                    "{2}, unless the container sets that too; remove {1} from its env",
                    overriding->name, kVisibleDevices, Join(located->cards.at(overriding->name), ", ")));
  }
  return events;
}

}  // namespace

void PodAnnotator::Tick() {
  const std::uint64_t generation = state_.Generation();
  if (generation == kept_generation_ || Clock::now() < next_try_) return;
  const NodeState::Snapshot known = state_.Take();
  std::erase_if(written_, [&](const auto& entry) { return !known.pods.contains(entry.first); });
  std::string problem;
  for (const auto& [uid, seen] : known.pods) {
    if (!AsksForGpu(seen.pod)) continue;
    const Result<> kept = Keep(seen, known.grants, written_[uid]);
    if (!kept) problem = "cannot update " + FullName(seen.pod) + ": " + kept.error().Text();
  }
  if (problem.empty()) {
    kept_generation_ = generation;
    trouble_.Clear();
  } else {
    next_try_ = Clock::now() + 2s;
    trouble_.Report(problem);
  }
}

Result<> PodAnnotator::Keep(const NodePod& seen, const Grants& grants, Written& written) {
  const Pod& pod = seen.pod;
  if (pod.phase == Phase::kFinished) {
    const auto is_ours = [&](Spelling spelling) { return state_.node().spellings.contains(spelling); };
    if (!std::ranges::all_of(pod.request.containers, is_ours, &ContainerRequest::spelling)) return {};
    return Annotate(seen, FailureAnnotations(seen.annotations), written);
  }
  const auto found = grants.find(pod.uid);
  const Grant* grant = found != grants.end() ? &found->second : nullptr;
  if (grant != nullptr && grant->refused) return {};
  const std::optional<Placement> located = Locate(AsGranted(pod, grants, state_.node()), state_.node());

  if (grant != nullptr && located) {
    Result<> annotated =
        Annotate(seen, PlacementAnnotations(pod, *located, state_.node(), Stage::kGranted), written);
    if (!annotated) return annotated;
  }
  for (const kube::Event& event :
       EventsFor(pod, grant, located, publisher_.StatusOnlyResources(), warnings_of_)) {
    // A running pod's options can be edited.
    const auto last = written.events.find(event.reason);
    if (last != written.events.end() && (event.reason != kIgnoredReason || last->second == event.message))
      continue;
    if (auto posted = kube::PostEvent(client_, event); !posted) return posted;
    written.events[event.reason] = event.message;
    log::Info(FullName(pod) + ": " + event.message);
  }
  return {};
}

Result<> PodAnnotator::Annotate(const NodePod& seen, TextMap wanted, Written& written) {
  if (written.patched_version == seen.version || std::ranges::includes(seen.annotations, wanted)) return {};
  StampAnnotations(wanted, UnixNanoseconds());
  const kube::Reply reply = client_.Do(kube::AnnotatePod(kube::RefTo(seen.pod), ToJson(wanted), kTimeout));
  const bool is_gone = !reply && (reply.error().status == 404 || reply.error().status == 409);
  if (!reply && !is_gone) return std::unexpected(kube::ErrorOf(reply.error()));
  written.patched_version = seen.version;
  volcano_.Settled(seen.pod);
  return {};
}

}  // namespace gpuslice::agent
