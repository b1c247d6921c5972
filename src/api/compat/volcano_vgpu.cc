#include "api/compat/volcano_vgpu.h"

#include <fmt/format.h>

#include "api/compat/vgpu_format.h"
#include "base/text.h"

namespace gpuslice::volcano_vgpu {
namespace {

// Volcano's plugin serves the pod with the oldest time, so it gives this one to pods that it is done with.
constexpr const char* kEndOfTime = "18446744073709551615";

// Volcano has entries only for the app containers that ask for a vGPU.
std::vector<std::string> Entries(const Request& request, const Placement& located, const Node& node) {
  const Bytes unit = MiB(located.units.value_or(node.units).volcano_mebibytes);
  std::vector<std::string> entries;
  for (const std::size_t position : ContainersIn(request, Spelling::kVolcanoVgpu)) {
    const ContainerRequest& container = request.containers[position];
    if (container.role == Role::kApp)
      entries.push_back(vgpu_format::DeviceEntry(container, located, node, unit));
  }
  return entries;
}

}  // namespace

ContainerReading ReadContainer(const Json& container) {
  const std::int64_t number = LimitOf(container, kNumber).value_or(0);
  const std::int64_t memory = LimitOf(container, kMemory).value_or(0);
  const std::int64_t percentage = LimitOf(container, kPercentage).value_or(0);
  const std::int64_t cores = LimitOf(container, kCores).value_or(0);
  if (number == 0 && memory == 0 && percentage == 0) return {};

  ContainerRequest request{.spelling = Spelling::kVolcanoVgpu,
                           .cards = static_cast<std::size_t>(std::max<std::int64_t>(number, 1))};
  if (number > 0) request.devices[kNumber] = number;
  if (memory > 0) request.devices[kMemory] = memory;
  if (percentage > 0) {
    request.memory.value = std::min<std::int64_t>(percentage, 100);
  } else if (memory > 0) {
    request.memory = {.kind = Amount::Kind::kVolcanoUnits, .value = memory};
  }
  vgpu_format::SetCores(request, cores);
  return {.request = std::move(request),
          .flaw = FlawOfMebibytes(kMemory, memory)
                      .Or(FlawOfPercentage(kPercentage, percentage))
                      .Or(FlawOfPercentage(kCores, cores))};
}

void ReadPlacement(const Json& pod, const Request& request, Placement& placement) {
  const std::string node = TextAt(pod, "spec", "nodeName");
  if (AnnotationOf(pod, kNode).value_or(node) != node) return;  // Left from an attempt on another node.
  vgpu_format::ReadDeviceList(AnnotationOf(pod, kDevices).value_or(""), request,
                              ContainersIn(request, Spelling::kVolcanoVgpu), placement);
}

TextMap Booking(const Request& request, const Placement& located, const Node& node) {
  return {{kDevices, Join(Entries(request, located, node), ";")}, {kNode, node.name}};
}

TextMap Progress(const Request& request, const Placement& located, const Node& node, Stage stage) {
  std::vector<std::string> entries = Entries(request, located, node);
  if (stage == Stage::kBooked) return {{kToAllocate, Join(entries, ";")}, {kPhase, "allocating"}};
  std::ranges::fill(entries, "");
  return {{kToAllocate, Join(entries, ";")}, {kPhase, "success"}, {kTime, kEndOfTime}};
}

TextMap Failure(const TextMap& annotations) {
  if (ValueOf(annotations, kPhase) != "allocating") return {};
  return {{kPhase, "failed"}, {kTime, kEndOfTime}};
}

TextMap Variables(const ContainerRequest& container, const std::vector<Card>& cards, Units units) {
  return vgpu_format::Variables(container, cards, units, "/tmp/vgpu");
}

std::string Registration(const Node& node, int sharers_per_card) {
  std::string text;
  for (const Card& card : node.cards) {
    if (!TakesPods(card) || card.mig.kind == Mig::Kind::kOnDemand) continue;
    std::string model = card.model;
    std::ranges::replace_if(model, [](char c) { return c == ',' || c == ':'; }, ' ');
    text += fmt::format("{},{},{},NVIDIA-{},true,hami-core:", card.id, sharers_per_card,
                        WholeUnits(card.size, MemoryUnit::kMiB) / node.units.volcano_mebibytes, model);
  }
  return text;
}

}  // namespace gpuslice::volcano_vgpu
