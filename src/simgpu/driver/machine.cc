#include "simgpu/driver/machine.h"

#include <cstdlib>
#include <ranges>

#include "simgpu/driver/mig_state.h"

namespace gpuslice::simgpu {
namespace {

std::string_view GivenNames() {
  return VariableOr("GPUSLICE_CARDS", VariableOr("NVIDIA_VISIBLE_DEVICES", ""));
}

std::string UuidEndingIn(std::size_t number) {
  const std::string digits = std::to_string(number);
  return VariableOr(kUuidPrefixVariable, kDefaultUuidPrefix) + std::string(12 - digits.size(), '0') + digits;
}

std::vector<Device> AllCards() {
  std::vector<SimulatedCard> cards =
      ParseCards(VariableOr(kCardsVariable, "")).value_or(std::vector<SimulatedCard>());
  std::vector<Device> devices;
  std::size_t next_position = cards.size();
  for (SimulatedCard& card : cards) {
    const std::size_t index = devices.size();
    devices.push_back({.card = std::move(card),
                       .uuid = UuidEndingIn(index),
                       .physical = index,
                       .position = index,
                       .first_mig_position = next_position});
    if (devices.back().card.quirk == Quirk::kMig) next_position += kMostMigDevices;
  }
  return devices;
}

// The same card, profile and position give the same UUID again, unless a test says otherwise.
Device MigDeviceOf(const Device& card, const GpuInstance& instance, unsigned index) {
  const auto generation = static_cast<std::size_t>(NumberOr("GPUSLICE_SIM_MIG_GENERATION", 1));
  std::string uuid = UuidEndingIn(
      (((((generation * 100) + card.physical) * 100) + instance.profile.id) * 10) + instance.start);
  if (uuid.starts_with("GPU-")) uuid.erase(0, 4);
  return {.card = {.model = card.card.model + " MIG " + instance.profile.name,
                   .size = instance.profile.size,
                   .minor = card.card.minor},
          .uuid = "MIG-" + uuid,
          .physical = card.physical,
          .position = card.first_mig_position + instance.start,
          .instance = instance,
          .mig_index = index,
          .parent_uuid = card.uuid};
}

}  // namespace

const char* VariableOr(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets one.
  return value != nullptr ? value : otherwise;
}

long NumberOr(const char* name, long otherwise) {
  const char* value = VariableOr(name, nullptr);
  return value != nullptr ? std::strtol(value, nullptr, 10) : otherwise;
}

std::vector<Device> FindDevices() {
  const std::vector<Device> cards = AllCards();
  std::vector<Device> given = Select(cards, GivenNames());
  if (GivenNames().starts_with("MIG-")) {
    // No runtime starts a container with a MIG device that does not exist.
    std::ranges::copy_if(cards, std::back_inserter(given),
                         [](const Device& card) { return !MigDevicesOf(card).empty(); });
    return given;
  }
  std::ranges::sort(given, {}, &Device::position);
  return given.empty() ? cards : given;
}

std::vector<Device> MigDevicesOf(const Device& card) {
  std::vector<Device> devices;
  unsigned index = 0;
  for (const GpuInstance& instance : InstancesOn(card)) {
    Device device = MigDeviceOf(card, instance, index++);
    if (instance.has_compute_instance &&
        (!GivenNames().starts_with("MIG-") || GivenNames().contains(device.uuid)))
      devices.push_back(std::move(device));
  }
  return devices;
}

std::vector<Device> FindComputeDevices() {
  std::vector<Device> devices;
  for (Device& card : FindDevices()) {
    if (card.card.quirk == Quirk::kMig) {
      devices.append_range(MigDevicesOf(card));
    } else {
      devices.push_back(std::move(card));
    }
  }
  return devices;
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
