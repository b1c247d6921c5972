#include "simgpu/driver/mig_state.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <ranges>

#include "simgpu/driver/state_file.h"

namespace gpuslice::simgpu {
namespace {

std::string InstancesPath(const Device& card) { return StatePath() + ".mig" + std::to_string(card.physical); }

}  // namespace

std::vector<GpuInstance> InstancesOn(const Device& card) {
  if (card.card.quirk != Quirk::kMig) return {};
  std::FILE* file = std::fopen(InstancesPath(card).c_str(), "re");
  if (file == nullptr) return card.card.instances;
  const std::vector<Profile> profiles = ProfilesOf(card.card.model, card.card.size);
  std::vector<GpuInstance> instances;
  for (std::array<char, 128> text{}; std::fgets(text.data(), text.size(), file) != nullptr;) {
    const std::string_view line(text.data());
    const std::size_t at = line.find('@');
    const auto profile = std::ranges::find(profiles, line.substr(0, at), &Profile::name);
    if (at == std::string_view::npos || profile == profiles.end()) continue;
    const GpuInstance instance{.profile = *profile,
                               .start = static_cast<unsigned>(std::strtoul(&text.at(at + 1), nullptr, 10)),
                               .has_compute_instance = !line.contains("empty")};
    if (FitsBeside(instance, instances)) instances.push_back(instance);
  }
  static_cast<void>(std::fclose(file));
  return instances;
}

bool ChangeInstances(const Device& card, const std::function<void(std::vector<GpuInstance>&)>& change) {
  const std::string path = InstancesPath(card);
  const int lock = open((path + ".lock").c_str(), O_CREAT | O_RDONLY | O_CLOEXEC, 0666);
  if (lock < 0) return false;
  flock(lock, LOCK_EX);
  std::vector<GpuInstance> instances = InstancesOn(card);
  change(instances);
  std::string text;
  for (const GpuInstance& it : instances) {
    text.append(it.profile.name)
        .append("@")
        .append(std::to_string(it.start))
        .append(it.has_compute_instance ? "\n" : " empty\n");
  }
  const int file = open((path + ".new").c_str(), O_CREAT | O_WRONLY | O_TRUNC | O_CLOEXEC, 0666);
  const bool is_stored = write(file, text.data(), text.size()) == std::ssize(text) &&
                         std::rename((path + ".new").c_str(), path.c_str()) == 0;
  if (file >= 0) close(file);
  close(lock);
  return is_stored;
}

}  // namespace gpuslice::simgpu
