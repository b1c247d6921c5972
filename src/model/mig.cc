#include "model/mig.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <ranges>

namespace gpuslice {

const MigProfile* LargestFreeProfile(const Mig& mig, SliceMask taken) {
  for (const MigProfile& profile : mig.profiles | std::views::reverse) {
    if (std::ranges::any_of(profile.starts,
                            [&](int start) { return (profile.SlicesAt(start) & taken) == 0; }))
      return &profile;
  }
  return nullptr;
}

std::string InstanceId(const MigInstance& instance) {
  return fmt::format("{}/{}@{}", instance.card, instance.profile, instance.start);
}

std::optional<MigInstance> ParseInstanceId(std::string_view id) {
  const std::size_t at = id.rfind('@');
  if (at == std::string_view::npos) return std::nullopt;
  const std::size_t slash = id.rfind('/', at);
  int start = 0;
  if (slash == std::string_view::npos || !absl::SimpleAtoi(id.substr(at + 1), &start)) return std::nullopt;
  return MigInstance{.card = std::string(id.substr(0, slash)),
                     .profile = std::string(id.substr(slash + 1, at - slash - 1)),
                     .start = start};
}

const MigProfile* ProfileOf(const MigInstance& instance, const Mig& mig) {
  const auto profile = std::ranges::find(mig.profiles, instance.profile, &MigProfile::name);
  return profile != mig.profiles.end() && std::ranges::contains(profile->starts, instance.start) ? &*profile
                                                                                                 : nullptr;
}

}  // namespace gpuslice
