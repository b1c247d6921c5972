#include "simgpu/mig_profiles.h"

namespace gpuslice::simgpu {

std::vector<Profile> ProfilesOf(const std::string& model, Bytes size) {
  const bool is_a30 = model.contains("A30");
  // NOLINTBEGIN(modernize-use-designated-initializers): tables.
  std::vector<Profile> profiles = {{0, 19, 1, 1, 7, {0, 1, 2, 3, 4, 5, 6}, "", {}},
                                   {7, 20, 1, 1, 1, {0, 1, 2, 3, 4, 5, 6}, "+me", {}},
                                   {9, 15, 1, 2, 4, {0, 2, 4, 6}, "", {}},
                                   {1, 14, 2, 2, 3, {0, 2, 4}, "", {}},
                                   {2, 9, 3, 4, 2, {0, 4}, "", {}},
                                   {3, 5, 4, 4, 1, {0}, "", {}},
                                   {4, 0, 7, 8, 1, {0}, "", {}}};
  if (is_a30) {
    profiles = {{0, 14, 1, 1, 4, {0, 1, 2, 3}, "", {}},
                {1, 5, 2, 2, 2, {0, 2}, "", {}},
                {3, 0, 4, 4, 1, {0}, "", {}}};
  }
  // NOLINTEND(modernize-use-designated-initializers)
  const std::int64_t slices = is_a30 ? 4 : 8;
  for (Profile& profile : profiles) {
    const std::int64_t part = profile.memory_slices;
    const std::int64_t gigabytes = ((2 * UnitsToHold(size, MemoryUnit::kGiB) * part) + slices) / (2 * slices);
    profile.name =
        std::to_string(profile.compute_slices) + "g." + std::to_string(gigabytes) + "gb" + profile.name;
    // This gives the 4,864, 9,856 and 19,968 MiB of an A100 that has 40,192.
    const std::int64_t steps = WholeUnits(size, MemoryUnit::kMiB) * part / slices / 128;
    profile.size = part == slices ? size : MiB(128) * std::max<std::int64_t>(steps - 1, 1);
  }
  return profiles;
}

bool FitsBeside(const GpuInstance& added, const std::vector<GpuInstance>& instances) {
  unsigned alike = 0;
  for (const GpuInstance& other : instances) {
    alike += other.profile.id == added.profile.id ? 1 : 0;
    if (added.start < other.start + other.profile.memory_slices &&
        other.start < added.start + added.profile.memory_slices)
      return false;
  }
  return alike < added.profile.most && std::ranges::contains(added.profile.starts, added.start);
}

}  // namespace gpuslice::simgpu
