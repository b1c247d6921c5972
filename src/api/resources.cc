#include "api/resources.h"

#include <fmt/format.h>

#include <array>

#include "api/compat/gpushare.h"
#include "api/compat/hami.h"
#include "api/compat/volcano.h"
#include "api/compat/volcano_vgpu.h"
#include "api/native.h"
#include "api/resource_names.h"
#include "base/text.h"

namespace gpuslice {
namespace {

auto Each(std::int64_t count) {
  return [count](const Card&) { return count; };
}

auto UnitsOf(Bytes unit) {
  return [unit](const Card& card) { return card.size.count() / unit.count(); };
}

auto UuidThen(const char* infix) {
  return
      [infix](const Card& card, std::int64_t n, std::size_t) { return card.id + infix + std::to_string(n); };
}

}  // namespace

std::int64_t DeviceResource::CountOn(const Node& node) const {
  std::int64_t all = 0;
  for (const Card& card : node.cards) all += count(card);
  return all;
}

std::vector<DeviceResource> DeviceResourcesOf(const Node& node, int sharers_per_card) {
  const auto volcano_units = UnitsOf(MiB(node.units.volcano_mebibytes));
  std::vector<DeviceResource> resources = {
      {.name = native::kGpus,
       .socket = "gpuslice.sock",
       .count = Each(256),
       .id = [](const Card&, std::int64_t, std::size_t serial) { return fmt::format("share-{}", serial); }},
      {.name = gpushare::kMemory,
       .spelling = Spelling::kGpushare,
       .socket = "aliyungpushare.sock",
       .count = UnitsOf(SizeOf(node.units.gpushare)),
       .id = UuidThen("-_-")},
      {.name = volcano::kMemory,
       .spelling = Spelling::kVolcano,
       .socket = "volcano.sock",
       .count = volcano_units,
       .id = [](const Card& card, std::int64_t n,
                std::size_t) { return fmt::format("{}-{}", IndexOf(card), n); }},
      {.name = volcano::kNumber,
       .spelling = Spelling::kVolcano,
       .socket = "volcano-number.sock",
       .count = Each(1),
       .id = [](const Card& card, std::int64_t, std::size_t) { return card.id; }},
      {.name = volcano_vgpu::kNumber,
       .spelling = Spelling::kVolcanoVgpu,
       .socket = "nvidia-vgpu-number.sock",
       .count = Each(sharers_per_card),
       .id = UuidThen("-")},
      {.name = volcano_vgpu::kMemory,
       .spelling = Spelling::kVolcanoVgpu,
       .socket = "nvidia-vgpu-memory.sock",
       .count = volcano_units,
       .id = UuidThen("-memory-")},
      {.name = volcano_vgpu::kCores,
       .spelling = Spelling::kVolcanoVgpu,
       .socket = "nvidia-vgpu-cores.sock",
       .gives_cards = false,
       .count = Each(100),
       .id = UuidThen("-core-")},
      {.name = hami::kCards,
       .spelling = Spelling::kHami,
       .socket = "nvidia-gpu.sock",
       .count = Each(sharers_per_card),
       .id = UuidThen("-")},
  };
  std::erase_if(resources,
                [&](const DeviceResource& resource) { return !node.spellings.contains(resource.spelling); });
  return resources;
}

Counts StatusResourcesOf(const Node& node) {
  // The kubelet counts a pod that has shrunk by its spec, and must still admit a pod for the room that it
  // left.
  Bytes memory = node.freed.memory;
  for (const Card& card : node.cards) memory += card.size;
  const std::int64_t cards = std::ssize(node.cards);
  const std::int64_t compute = (100 * cards) + node.freed.compute;
  Counts amounts = {{native::kMemory, memory.count()}, {native::kCompute, compute}};
  if (node.spellings.contains(Spelling::kGpushare)) amounts[gpushare::kCount] = cards;
  // Not the percentage: the kubelet would add it up even where gpumem overrides it.
  if (node.spellings.contains(Spelling::kHami)) {
    amounts[hami::kMemory] = WholeUnits(memory, MemoryUnit::kMiB);
    amounts[hami::kCores] = compute;
  }
  return amounts;
}

void ServeAsAnAgentWould(Node& node, const Spellings& spellings) {
  node.has_agent = node.serves_claims = true;
  node.spellings = spellings;
  for (const DeviceResource& resource : DeviceResourcesOf(node)) {
    if (!node.cards.empty()) node.offered[resource.name] = resource.CountOn(node);
  }
}

bool IsAmount(std::string_view resource) {
  const auto found = std::ranges::find(GpuResources(), resource, &GpuResource::name);
  // gpushare's count, which asks for nothing by itself, is one that kube-scheduler checks.
  return found != GpuResources().end() && found->kind != GpuResource::Kind::kCount &&
         resource != gpushare::kCount;
}

std::string CountResourceOf(Spelling spelling) {
  if (spelling == Spelling::kGpuslice) return native::kGpus;
  if (spelling == Spelling::kVolcanoVgpu) return volcano_vgpu::kNumber;
  return spelling == Spelling::kHami ? hami::kCards : "";
}

std::string MissingCount(const ContainerRequest& container, const std::set<std::string>& status_only) {
  if (container.devices.contains(native::kGpus)) return "";
  if (const std::string count = CountResourceOf(container.spelling); !count.empty()) {
    return container.devices.contains(count) ? "" : count;
  }
  const auto is_status_only = [&](const auto& device) { return status_only.contains(device.first); };
  return std::ranges::all_of(container.devices, is_status_only) ? native::kGpus : "";
}

Result<Spellings> ParseSpellings(std::string_view list) {
  Spellings spellings = {Spelling::kGpuslice};
  for (const std::string& name : SplitWords(list)) {
    const auto spelling = ParseSpelling(Lowercase(name));
    if (!spelling) {
      return InvalidError(fmt::format(
          R"(--spellings takes a list of aliyun, volcano, volcano-vgpu and hami, not "{}")", name));
    }
    spellings.insert(*spelling);
  }
  return spellings;
}

}  // namespace gpuslice
