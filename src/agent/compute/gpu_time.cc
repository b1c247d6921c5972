#include "agent/compute/gpu_time.h"

#include <algorithm>
#include <array>

namespace gpuslice::agent {

void DivideCardTime(std::span<CardUser* const> users, std::optional<double> busy_ratio, double uncontended) {
  const bool may_be_busy = busy_ratio != 0.0;
  for (CardUser* user : users) {
    user->may_have_work = user->has_launched ? !user->is_followed : user->may_have_work && may_be_busy;
    user->may_have_run = user->has_launched || user->has_work || user->busy > 0 || user->may_have_work ||
                         (!user->is_counted && may_be_busy);
  }
  // From the surest sign of work to the least sure.
  const auto signs = std::to_array<bool (*)(const CardUser*)>({
      [](const CardUser* user) { return user->has_launched || user->has_work; },
      [](const CardUser* user) { return user->may_have_work || !user->is_counted; },
  });
  for (const auto shows : signs) {
    const auto count = static_cast<double>(std::ranges::count_if(users, shows));
    if (count == 0) continue;
    for (CardUser* user : users) user->busy += shows(user) ? busy_ratio.value_or(0) * uncontended / count : 0;
    return;
  }
}

}  // namespace gpuslice::agent
