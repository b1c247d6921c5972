#include "dialect/pod.h"

#include <format>

#include "base/text.h"
#include "dialect/gpushare.h"
#include "dialect/native.h"
#include "dialect/records.h"
#include "model/charge.h"

namespace gpuslice {
namespace {

constexpr std::size_t kMostGpuContainers = 128;

void ReadContainer(const Json& container, Role role, Request& request) {
  ContainerReading reading = native::ReadContainer(container, gpushare::ReadContainer(container));
  if (!reading.request) return;
  ContainerRequest& added = request.containers.emplace_back(std::move(*reading.request));
  added.name = TextAt(container, "name");
  added.role = role;
  added.overrides_visible_devices = std::ranges::any_of(
      ItemsOf(At(container, "env")),
      [](const Json& variable) { return TextOf(At(variable, "name")) == kVisibleDevices; });
  if (request.flaw.empty() && !reading.flaw.empty()) {
    request.flaw = std::format("container {} {}", Shorten(added.name, 63), reading.flaw);
  }
}

Request ReadRequest(const Json& spec) {
  Request request;
  for (const Json& container : ItemsOf(At(spec, "initContainers"))) {
    ReadContainer(container, TextAt(container, "restartPolicy") == "Always" ? Role::kSidecar : Role::kInit,
                  request);
  }
  for (const Json& container : ItemsOf(At(spec, "containers"))) ReadContainer(container, Role::kApp, request);
  if (request.containers.size() > kMostGpuContainers) {
    request.flaw = std::format("{} containers ask for a GPU, and the limit is {}; split the pod",
                               request.containers.size(), kMostGpuContainers);
  }
  return request;
}

Phase ReadPhase(const Json& status) {
  const std::string phase = TextAt(status, "phase");
  if (phase == "Succeeded" || phase == "Failed") return Phase::kFinished;
  // The kubelet sets the start time on admission, long before a pod that pulls images leaves Pending.
  const bool admitted = phase == "Running" || At(status, "startTime").is_string();
  return admitted ? Phase::kStarted : Phase::kWaiting;
}

}  // namespace

Pod ReadPod(const Json& pod) {
  Pod read{.uid = TextAt(pod, "metadata", "uid"),
           .space = TextAt(pod, "metadata", "namespace"),
           .name = TextAt(pod, "metadata", "name"),
           .node = TextAt(pod, "spec", "nodeName"),
           .phase = ReadPhase(At(pod, "status")),
           .request = ReadRequest(At(pod, "spec"))};
  if (!AsksForGpu(read)) return read;
  if (const auto record = AnnotationOf(pod, kPlacementAnnotation)) {
    read.record = ReadPlacementRecord(*record, read.uid);
  }
  read.legacy = gpushare::ReadPlacement(pod, read.request);
  return read;
}

std::optional<Pod> ReadGpuPod(const Json& pod) {
  Pod read = ReadPod(pod);
  return AsksForGpu(read) ? std::optional(std::move(read)) : std::nullopt;
}

TextMap PlacementAnnotations(const Pod& pod, const Placement& located, const Node& node, Stage stage) {
  TextMap annotations = gpushare::Annotations(pod.request, located, node, stage == Stage::kGranted);
  annotations[kPlacementAnnotation] = WritePlacementRecord(pod.uid, located);
  return annotations;
}

bool RecordsPlacement(std::string_view annotation) {
  return annotation == kPlacementAnnotation || annotation.starts_with(gpushare::kPrefix);
}

void StampAnnotations(TextMap& annotations, std::int64_t unix_nanoseconds) {
  if (annotations.contains(gpushare::kAssigned)) {
    annotations[gpushare::kAssumeTime] = std::to_string(unix_nanoseconds);
  }
}

TextMap ContainerVariables(const ContainerRequest& container, const Placement& located, const Node& node) {
  const std::vector<Card> cards = CardsOf(located, container.name, node);
  const MemoryUnit unit = located.unit.value_or(node.unit);
  TextMap variables = container.spelling == Spelling::kGpushare
                          ? gpushare::Variables(container, cards.front(), unit)
                          : native::Variables(container, cards, unit);
  const std::string uuids = Join(located.cards.at(container.name), ",");
  variables[kVisibleDevices] = uuids;
  // The spec's own value wins over ours, so CUDA is confined instead. Only then: some frameworks reject UUIDs
  // here.
  if (container.overrides_visible_devices) variables["CUDA_VISIBLE_DEVICES"] = uuids;
  return variables;
}

}  // namespace gpuslice
