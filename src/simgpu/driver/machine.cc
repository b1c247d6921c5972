#include "simgpu/driver/machine.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <ranges>

namespace gpuslice::simgpu {

const char* VariableOr(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets one.
  return value != nullptr ? value : otherwise;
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

bool PhysicalCount::Open(bool to_hold) {
  if (ledger_.IsOpen()) return true;
  const std::size_t cards = std::hash<std::string_view>()(VariableOr(kCardsVariable, ""));
  path_ = VariableOr(kStateVariable, ("/dev/shm/gpuslice-sim-" + std::to_string(cards)).c_str());
  if (const int made = to_hold ? open(path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666) : -1;
      made >= 0) {
    fchmod(made, 0666);
    close(made);
  }
  if (ledger_.Open(path_.c_str()) == nullptr && (!to_hold || ledger_.Claim(ProcessIdentity()) == nullptr))
    return true;
  return to_hold && ledger_.OpenPrivate() == nullptr;
}

std::uint64_t PhysicalCount::Used(const Device& device) {
  if (!Open(false)) return 0;
  ledger_.Sweep(device.position);
  return ledger_.Sum(device.position);
}

std::uint64_t ProcessIdentity() {
  struct stat space{};
  stat("/proc/self/ns/pid", &space);
  return (std::uint64_t{space.st_ino} << 32) | static_cast<std::uint32_t>(getpid());
}

}  // namespace gpuslice::simgpu
