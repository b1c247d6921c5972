#include "api/compat/hami.h"

#include "api/compat/vgpu_format.h"
#include "base/text.h"

namespace gpuslice::hami {

ContainerReading ReadContainer(const Json& container) {
  const std::int64_t count = LimitOf(container, kCards).value_or(0);
  const std::int64_t memory = LimitOf(container, kMemory).value_or(0);
  const std::int64_t percentage = LimitOf(container, kPercentage).value_or(0);
  const std::optional<std::int64_t> cores = LimitOf(container, kCores);
  const bool has_amount = memory > 0 || percentage > 0 || cores > 0;
  if (count == 0 && !has_amount) return {};

  ContainerRequest request{.spelling = Spelling::kHami,
                           .cards = static_cast<std::size_t>(std::max<std::int64_t>(count, 1)),
                           .task_priority = LimitOf(container, kPriority)};
  if (count > 0) request.devices[kCards] = count;
  request.is_latency_critical =
      request.task_priority == 0;  // HAMi's lower number goes first, and 1 is usual.
  request.plain_nvidia = !has_amount && !request.task_priority;
  if (memory > 0) {
    request.memory = {.kind = Amount::Kind::kBytes, .value = MiB(memory).count()};
  } else if (percentage > 0) {
    request.memory.value = std::min<std::int64_t>(percentage, 100);
  }
  const bool whole_card = percentage == 100 || (memory == 0 && percentage == 0);
  vgpu_format::SetCores(request, cores.value_or(whole_card ? 100 : 0));
  return {.request = std::move(request),
          .flaw = FlawOfMebibytes(kMemory, memory)
                      .Or(FlawOfPercentage(kPercentage, percentage))
                      .Or(FlawOfPercentage(kCores, cores.value_or(0)))};
}

void ReadPlacement(const Json& pod, const Request& request, Placement& placement) {
  vgpu_format::ReadDeviceList(AnnotationOf(pod, kAllocated).value_or(""), request,
                              ContainersIn(request, Spelling::kHami), placement);
}

bool GaveMoreThanAsked(const Json& pod, const Request& request) {
  const std::set<std::int64_t> given = vgpu_format::AmountsIn(AnnotationOf(pod, kAllocated).value_or(""));
  return !given.empty() && std::ranges::any_of(request.containers, [&](const ContainerRequest& container) {
    // Older versions write no entry for an init container.
    if (container.spelling != Spelling::kHami || container.role != Role::kApp ||
        container.memory.kind != Amount::Kind::kBytes)
      return false;
    const std::int64_t asked = WholeUnits(Bytes(container.memory.value), MemoryUnit::kMiB);
    return !given.contains(asked) && *given.rbegin() > asked;
  });
}

TextMap Annotations(const Request& request, const Placement& located, const Node& node) {
  std::vector<std::string> entries;  // A container that asks for nothing has an empty one.
  for (const std::size_t position : ContainersIn(request, Spelling::kHami)) {
    const ContainerRequest& container = request.containers[position];
    if (!located.cards.contains(container.name)) continue;
    entries.resize(container.slot);
    entries.push_back(vgpu_format::DeviceEntry(container, located, node, MiB(1)));
  }
  if (entries.empty()) return {};
  return {{kAllocated, Join(entries, ";") + ";"}, {kNode, node.name}};
}

TextMap Variables(const ContainerRequest& container, const std::vector<Card>& cards, Units units) {
  TextMap variables = vgpu_format::Variables(container, cards, units, "/usr/local/vgpu");
  if (container.task_priority) variables["CUDA_TASK_PRIORITY"] = std::to_string(*container.task_priority);
  return variables;
}

}  // namespace gpuslice::hami
