#include "simgpu/driver/machine.h"

#include <cstdlib>
#include <ranges>

namespace gpuslice::simgpu {

const char* VariableOr(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets one.
  return value != nullptr ? value : otherwise;
}

long NumberOr(const char* name, long otherwise) {
  const char* value = VariableOr(name, nullptr);
  return value != nullptr ? std::strtol(value, nullptr, 10) : otherwise;
}

std::vector<Device> FindDevices() {
  std::vector<Device> devices;
  for (SimulatedCard& card :
       ParseCards(VariableOr(kCardsVariable, "")).value_or(std::vector<SimulatedCard>())) {
    const std::string index = std::to_string(devices.size());
    devices.push_back({.card = std::move(card),
                       .uuid = VariableOr(kUuidPrefixVariable, kDefaultUuidPrefix) +
                               std::string(12 - index.size(), '0') + index,
                       .position = devices.size()});
  }
  std::vector<Device> given =
      Select(devices, VariableOr("GPUSLICE_CARDS", VariableOr("NVIDIA_VISIBLE_DEVICES", "")));
  std::ranges::sort(given, {}, &Device::position);
  return given.empty() ? devices : given;
}

std::vector<Device> Select(const std::vector<Device>& devices, std::string_view list) {
  std::vector<Device> selected;
  for (const auto entry : std::views::split(list, ',')) {
    const std::string_view name(entry);
    const auto named = std::ranges::find_if(devices, [&](const Device& device) {
      return name == device.uuid || name == std::to_string(&device - devices.data());
    });
    if (named == devices.end()) break;
    selected.push_back(*named);
  }
  return selected;
}

}  // namespace gpuslice::simgpu
