#include "simgpu/driver/faults.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "limiter/freestanding/nvidia.h"

namespace gpuslice::simgpu {

std::vector<Fault> ReadFaults() {
  std::vector<Fault> faults;
  const auto close = [](std::FILE* open) { static_cast<void>(std::fclose(open)); };
  const char* path = VariableOr(kFaultsVariable, nullptr);
  const std::unique_ptr<std::FILE, decltype(close)> file(path != nullptr ? std::fopen(path, "re") : nullptr);
  std::array<char, 128> line{};
  while (file && std::fgets(line.data(), line.size(), file.get()) != nullptr) {
    char* end = nullptr;
    const std::size_t card = std::strtoul(line.data(), &end, 10);
    const std::string_view rest(end);
    if (!rest.starts_with(' ') || !rest.ends_with('\n')) continue;
    const std::size_t word_end = rest.find_first_of(" \n", 1);
    faults.push_back({.card = card,
                      .word = std::string(rest.substr(1, word_end - 1)),
                      .number = std::strtoull(end + word_end, nullptr, 10)});
    if (const std::size_t at = rest.find("gi="); at != std::string_view::npos)
      faults.back().gpu_instance = static_cast<std::uint32_t>(std::strtoul(end + at + 3, nullptr, 10));
  }
  return faults;
}

Condition ConditionOf(const Device& device) {
  // Those after which NVIDIA's catalogue asks for a reset. The driver decides case by case on others.
  static constexpr std::array<std::uint64_t, 15> kNeedReset = {46,  48,  62,  64,  74,  95,  110, 119,
                                                               120, 136, 140, 143, 155, 156, 158};
  Condition condition{.quirk = device.card.quirk};
  const Quirk mode = device.card.quirk == Quirk::kMig ? Quirk::kMig : Quirk::kNone;  // It outlasts a reset.
  for (const auto& [card, word, number, gpu_instance] : ReadFaults()) {
    if (card != device.physical) continue;
    condition.quirk = QuirkNamed(word).value_or(condition.quirk);
    if (word == "back") condition.quirk = mode;
    if (word == "mig-off") condition.quirk = Quirk::kNone;
    if (word == "reset") condition = {.quirk = mode, .has_failed_to_remap = condition.has_failed_to_remap};
    if (word == "remap-failure") condition.has_failed_to_remap = true;
    if (word == "action") condition.recovery_action = number;
    if (word != "xid") continue;
    if (std::ranges::contains(kNeedReset, number))
      condition.recovery_action = NVML_GPU_RECOVERY_ACTION_GPU_RESET;
    if (number == 79) condition.recovery_action = NVML_GPU_RECOVERY_ACTION_NODE_REBOOT;
  }
  return condition;
}

}  // namespace gpuslice::simgpu
