#include "api/compat/vgpu_format.h"

#include <fmt/format.h>

#include "base/text.h"
#include "model/charge.h"

namespace gpuslice::vgpu_format {

void SetCores(ContainerRequest& container, std::int64_t cores) {
  container.compute = std::min<std::int64_t>(cores, 100);
  container.sharing = cores >= 100 ? Sharing::kNone : Sharing::kIfComputeIsLeft;
}

void ReadDeviceList(std::string_view list, const Request& request, const std::vector<std::size_t>& own,
                    Placement& placement) {
  std::vector<std::vector<std::string>> entries;
  for (const std::string& entry : Split(list, ';')) {
    std::vector<std::string> uuids;
    for (const std::string& card : Split(entry, ':')) uuids.push_back(card.substr(0, card.find(',')));
    if (!uuids.empty()) entries.push_back(std::move(uuids));
  }
  if (entries.empty()) return;

  const auto is_app = [&](std::size_t position) { return request.containers[position].role == Role::kApp; };
  const bool lists_all = entries.size() == own.size();
  const bool lists_apps = std::ssize(entries) == std::ranges::count_if(own, is_app);
  auto next = entries.begin();
  for (const std::size_t position : own) {
    const ContainerRequest& container = request.containers[position];
    std::vector<std::string>& cards = placement.cards[container.name];
    if (lists_all || (lists_apps && is_app(position))) {
      cards = *next++;
    } else if (lists_apps) {
      cards = entries.front();
      cards.resize(std::min(cards.size(), container.cards));
    }
  }
}

std::set<std::int64_t> AmountsIn(std::string_view list) {
  std::set<std::int64_t> amounts;
  for (const std::string& entry : Split(list, ';')) {
    for (const std::string& card : Split(entry, ':')) {
      const std::vector<std::string> fields = Split(card, ',');
      if (const auto amount = fields.size() > 2 ? ParseInteger(fields[2]) : std::nullopt)
        amounts.insert(*amount);
    }
  }
  return amounts;
}

std::string DeviceEntry(const ContainerRequest& container, const Placement& located, const Node& node,
                        Bytes unit) {
  std::string entry;
  for (const Card& card : CardsOf(located, container.name, node)) {
    const Bytes memory = ShareOf(container, card, located, node);
    entry += fmt::format("{},NVIDIA,{},{}:", card.id, memory.count() / unit.count(), container.compute);
  }
  return entry;
}

TextMap Variables(const ContainerRequest& container, std::span<const Card> cards, Units units,
                  std::string_view cache_folder) {
  TextMap variables = {
      {"CUDA_DEVICE_SM_LIMIT", std::to_string(container.compute)},
      {"CUDA_DEVICE_MEMORY_SHARED_CACHE", fmt::format("{}/{}.cache", cache_folder, container.name)}};
  for (std::size_t i = 0; i < cards.size(); ++i) {
    variables[fmt::format("CUDA_DEVICE_MEMORY_LIMIT_{}", i)] =
        fmt::format("{}m", WholeUnits(Resolve(container.memory, cards[i].size, units), MemoryUnit::kMiB));
  }
  return variables;
}

}  // namespace gpuslice::vgpu_format
