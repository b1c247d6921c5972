#include "api/pod.h"

#include <fmt/format.h>

#include <utility>

#include "api/autoscaling.h"
#include "api/compat/gpushare.h"
#include "api/compat/hami.h"
#include "api/compat/volcano.h"
#include "api/compat/volcano_vgpu.h"
#include "api/dra/claim.h"
#include "api/fields/host.h"
#include "api/fields/scheduling.h"
#include "api/gang.h"
#include "api/ignored.h"
#include "api/mig.h"
#include "api/mobility.h"
#include "api/native.h"
#include "api/options.h"
#include "api/records.h"
#include "api/resize.h"
#include "api/resources.h"
#include "api/zero_request.h"
#include "base/text.h"
#include "model/charge.h"

namespace gpuslice {
namespace {

constexpr std::size_t kMostGpuContainers = 128;

ContainerReading ReadOtherSpellings(const Json& container) {
  ContainerReading found;
  for (const auto read :
       {gpushare::ReadContainer, volcano::ReadContainer, volcano_vgpu::ReadContainer, hami::ReadContainer}) {
    ContainerReading reading = read(container);
    if (!reading.request) continue;
    if (!found.request) {
      found = std::move(reading);
      continue;
    }
    found.flaw = Flaw(fmt::format("asks for a GPU in both the {} and the {} spelling",
                                  ToString(found.request->spelling), ToString(reading.request->spelling)),
                      "keep one");
    found.request->memory = {};
    found.request->devices.merge(reading.request->devices);
  }
  return found;
}

void ReadContainer(const Json& container, Role role, std::size_t slot, Request& request) {
  ContainerReading reading = native::ReadContainer(container, ReadOtherSpellings(container));
  if (!reading.request) return;
  ContainerRequest& added = request.containers.emplace_back(std::move(*reading.request));
  added.name = TextAt(container, "name");
  added.role = role;
  added.slot = slot;
  // The webhook removes such amounts. Where they are still there, the kubelet counts them, and may ask for a
  // card.
  if (const std::optional<ZeroRequest> zero = ZeroRequestOf(container)) {
    reading.flaw =
        Flaw(fmt::format("sets {}: 0, which means no GPU", zero->zero.name),
             fmt::format("remove {}, or set {} to 1", Join(zero->void_amounts, " and "), zero->zero.name));
  }
  if (added.devices.empty() && reading.flaw.empty())
    reading.flaw = FlawOfMissingCount(CountResourceOf(added.spelling));
  if (std::cmp_greater(added.cards, Node::kMostCards) && !added.plain_nvidia && reading.flaw.empty()) {
    reading.flaw = Flaw(fmt::format("asks for {} cards, and the limit is {}", added.cards, Node::kMostCards),
                        "ask for fewer");
  }
  added.sees_share_as_total = added.spelling != Spelling::kGpushare && added.spelling != Spelling::kVolcano;
  for (const Json& variable : ItemsOf(At(container, "env"))) {
    const std::string_view name = TextOf(At(variable, "name"));
    added.overrides_visible_devices = added.overrides_visible_devices || name == kVisibleDevices;
    if (name == hami::kDisableControl && EqualsIgnoreCase(TextAt(variable, "value"), "true"))
      added.wished_enforcement = added.wished_compute_enforcement = Enforcement::kOff;
  }
  if (request.flaw.empty() && !reading.flaw.empty()) request.flaw = AboutContainer(added.name, reading.flaw);
}

Request ReadRequest(const Json& pod) {
  const Json& spec = At(pod, "spec");
  Request request{.host = HostRequestOf(spec), .flaw = FlawOfResourceNames(pod)};
  std::size_t slot = 0;
  for (const Json& container : ItemsOf(At(spec, "initContainers"))) {
    ReadContainer(container, IsSidecar(container) ? Role::kSidecar : Role::kInit, slot++, request);
  }
  for (const Json& container : ItemsOf(At(spec, "containers"))) {
    ReadContainer(container, Role::kApp, slot++, request);
  }
  if (request.containers.size() > kMostGpuContainers) {
    request.flaw = Flaw(fmt::format("{} containers ask for a GPU, and the limit is {}",
                                    request.containers.size(), kMostGpuContainers),
                        "split the pod");
  }
  return request;
}

// What the entry's container asked for before the webhook converted it, if it did.
std::optional<ContainerRequest> ConvertedRequestOf(const PodClaim& entry, const Json& pod) {
  const Json all = ParseJson(AnnotationOf(pod, kConvertedAnnotation).value_or("")).value_or(nullptr);
  const Json& converted = At(all, entry.name);
  if (!converted.is_object() || entry.users.empty()) return std::nullopt;
  Json container = *ContainersOf(pod)[entry.users.front().slot];
  container.set_at_pointer("/resources/limits", At(converted, "limits"));
  Request request;
  ReadContainer(container, Role::kApp, 0, request);
  if (request.containers.empty()) return std::nullopt;
  ContainerRequest& asked = request.containers.front();
  const std::optional<std::int64_t> bytes = IntegerOf(At(converted, "bytes"));
  asked.memory = bytes ? Amount{.kind = Amount::Kind::kBytes, .value = *bytes} : Amount();
  asked.devices.clear();
  asked.together = asked.plain_nvidia = asked.overrides_visible_devices = false;
  return asked;
}

// The annotations apply to the requests of claims as they do to containers.
void ReadOptionsAndClaims(const Json& object, std::vector<PodClaim> entries, Pod& pod) {
  std::vector<ContainerRequest>& containers = pod.request.containers;
  for (PodClaim& entry : entries) {
    const std::optional<ContainerRequest> converted = ConvertedRequestOf(entry, object);
    entry.is_converted = converted.has_value();
    containers.push_back(converted.value_or(ContainerRequest()));
  }
  ReadOptions(object, pod.request);
  if (entries.empty()) return;
  for (PodClaim& entry : entries | std::views::reverse) {
    entry.options = std::move(containers.back());
    containers.pop_back();
  }
  PodClaims claims{.entries = std::move(entries)};
  if (pod.node.empty()) claims.scheduler = TextAt(object, "spec", "schedulerName");
  if (!AsksForGpu(pod) && (pod.request.memory_ceiling > Bytes() || AnnotationOf(object, kResizeAnnotation))) {
    AddWarning(pod.request,
               "the amounts of a ResourceClaim cannot change, so the pod is not resized; create it again "
               "with other amounts");
  }
  pod.claims = std::make_shared<const PodClaims>(std::move(claims));
}

Phase ReadPhase(const Json& status) {
  const std::string phase = TextAt(status, "phase");
  if (phase == "Succeeded" || phase == "Failed") return Phase::kFinished;
  // The kubelet sets the start time on admission, long before a pod that pulls images leaves Pending.
  const bool admitted = phase == "Running" || At(status, "startTime").is_string();
  return admitted ? Phase::kStarted : Phase::kWaiting;
}

SchedulingCondition ReadSchedulingCondition(const Json& pod) {
  using enum SchedulingCondition::Kind;
  if (!TextOf(At(pod, "spec", "nodeName")).empty()) return {};
  if (!ItemsOf(At(pod, "spec", "schedulingGates")).empty()) return {.kind = kGated};
  const Json& scheduled = ConditionOf(pod, "PodScheduled");
  const std::string reason = TextAt(scheduled, "reason");
  if (TextAt(scheduled, "status") != "False" || reason == "SchedulingGated") return {};
  return {.kind = reason == "Unschedulable" ? kNoNode : kError,
          .message = Shorten(TextOf(At(scheduled, "message")), 4096)};
}

// Whether the other systems' annotations already put the pod's containers of this spelling on these cards.
bool AlreadyShown(const Pod& pod, Spelling spelling, const Placement& located, const Node& node) {
  return pod.legacy && std::ranges::all_of(ContainersIn(pod.request, spelling), [&](std::size_t position) {
           const std::string& name = pod.request.containers[position].name;
           return !located.cards.contains(name) ||
                  (pod.legacy->cards.contains(name) &&
                   std::ranges::is_permutation(CardsOf(*pod.legacy, name, node),
                                               CardsOf(located, name, node)));
         });
}

}  // namespace

Pod ReadPod(const Json& pod) {
  Pod read{.uid = TextAt(pod, "metadata", "uid"),
           .ns = TextAt(pod, "metadata", "namespace"),
           .name = TextAt(pod, "metadata", "name"),
           .node = TextAt(pod, "spec", "nodeName"),
           .phase = ReadPhase(At(pod, "status")),
           .is_ending = !At(pod, "metadata", "deletionTimestamp").is_null(),
           .may_preempt = TextOf(At(pod, "spec", "preemptionPolicy")) != "Never",
           .priority = static_cast<std::int32_t>(IntegerOf(At(pod, "spec", "priority")).value_or(0)),
           .condition = ReadSchedulingCondition(pod),
           .request = ReadRequest(pod)};
  std::vector<PodClaim> claims = dra::ReadPodClaims(pod);
  const bool may_get_cards = AsksForGpu(read) || !claims.empty();
  ReadSchedulingFacts(pod, may_get_cards, read);
  read.member = ReadMembership(pod);
  if (!may_get_cards) return read;
  if (ItemsOf(At(pod, "spec", "resourceClaims")).size() > dra::kMostPodClaims) {
    read.request.flaw = Flaw(
        fmt::format("it has more than the limit of {} resourceClaims", dra::kMostPodClaims), "split the pod");
  }
  if (read.node.empty()) {
    if (read.request.flaw.empty()) read.request.flaw = FlawOfMembership(pod);
    if (const auto kept = AnnotationOf(pod, kKeptAnnotation)) read.kept = ReadKeptRoom(*kept);
    read.scale_up = InternedText(Shorten(AnnotationOf(pod, kScaleUpAnnotation).value_or(""), 600));
  }
  if (const auto record = AnnotationOf(pod, kPlacementAnnotation)) {
    read.record = ReadPlacementRecord(*record, read.uid);
    read.record_is_newer = read.record && read.record->cards.empty() && IsNewerRecord(*record);
  }
  if (const ResizeBooking booking = ReadResizeBooking(pod); booking.IsBooked())
    read.booked_resize = booking.ask_id;
  ReadOptionsAndClaims(pod, std::move(claims), read);
  ReadMobility(pod, read);
  WarnOfIgnoredParts(pod, /*gets_our_cards=*/true, read.request);
  if (read.record && read.record->is_exclusive != read.request.is_exclusive && !read.record->cards.empty()) {
    AddWarning(read.request,
               fmt::format("{}: exclusive counts only when a pod is placed, as {} does, so adding or "
                           "removing it has no effect now; create the pod again",
                           kCardPolicyKey, kIsolationKey));
  }
  Placement legacy{.is_exclusive = read.request.is_exclusive};
  for (const auto add :
       {gpushare::ReadPlacement, volcano::ReadPlacement, volcano_vgpu::ReadPlacement, hami::ReadPlacement}) {
    add(pod, read.request, legacy);
  }
  if (!legacy.cards.empty()) read.legacy = std::move(legacy);
  return read;
}

std::optional<Pod> ReadGpuPod(const Json& pod) {
  Pod read = ReadPod(pod);
  return AsksForGpu(read) ? std::optional(std::move(read)) : std::nullopt;
}

TextMap PlacementAnnotations(const Pod& pod, const Placement& located, const Node& node, Stage stage) {
  const Request& request = pod.request;
  // What another scheduler wrote is its ledger, and stays as it is while it is true.
  const auto needs_booking = [&](Spelling spelling) {
    return stage == Stage::kBooked || !AlreadyShown(pod, spelling, located, node);
  };
  TextMap annotations = gpushare::Annotations(request, located, node, stage);
  if (Uses(request, Spelling::kVolcano)) {
    if (needs_booking(Spelling::kVolcano)) annotations.merge(volcano::Booking(request, located, node));
    annotations.merge(volcano::Progress(stage));
  }
  if (Uses(request, Spelling::kVolcanoVgpu)) {
    if (needs_booking(Spelling::kVolcanoVgpu))
      annotations.merge(volcano_vgpu::Booking(request, located, node));
    annotations.merge(volcano_vgpu::Progress(request, located, node, stage));
  }
  if (needs_booking(Spelling::kHami)) annotations.merge(hami::Annotations(request, located, node));
  annotations[kPlacementAnnotation] = WritePlacementRecord(pod.uid, located);
  return annotations;
}

TextMap FailureAnnotations(const TextMap& annotations) {
  TextMap failure = volcano::Failure(annotations);
  failure.merge(volcano_vgpu::Failure(annotations));
  return failure;
}

bool RecordsPlacement(std::string_view annotation) {
  return annotation == kPlacementAnnotation || annotation.starts_with(gpushare::kPrefix) ||
         annotation.starts_with("volcano.sh/") || annotation.starts_with("hami.io/vgpu-");
}

void StampAnnotations(TextMap& annotations, std::int64_t unix_nanoseconds) {
  const std::string nanoseconds = std::to_string(unix_nanoseconds);
  const std::string seconds = std::to_string(unix_nanoseconds / 1'000'000'000);
  if (annotations.contains(gpushare::kAssigned)) annotations[gpushare::kAssumeTime] = nanoseconds;
  if (annotations.contains(volcano::kIndex)) annotations[volcano::kPredicateTime] = nanoseconds;
  if (annotations.contains(volcano_vgpu::kDevices)) {
    annotations[volcano_vgpu::kBindTime] = seconds;
    annotations.try_emplace(volcano_vgpu::kTime, seconds);
  }
}

TextMap ContainerVariables(ContainerRequest container, const Placement& located, const Node& node) {
  const std::vector<Card> cards = CardsOf(located, container.name, node);
  if (container.is_isolated && std::ranges::all_of(cards, IsMig)) {  // It has all of each.
    container.memory = {};
    container.compute = 0;
  }
  const Units units = located.units.value_or(node.units);
  switch (container.spelling) {
    case Spelling::kGpuslice:
      return native::Variables(container, cards, units);
    case Spelling::kGpushare:
      return gpushare::Variables(container, cards.front(), units);
    case Spelling::kVolcano:
      return volcano::Variables(container, cards, units);
    case Spelling::kVolcanoVgpu:
      return volcano_vgpu::Variables(container, cards, units);
    case Spelling::kHami:
      return hami::Variables(container, cards, units);
  }
  std::unreachable();
}

}  // namespace gpuslice
