#include "simulation/teams.h"

#include <ranges>

namespace gpuslice::simulation {

std::map<std::string, GangCount> CountGangs(const Store& store) {
  std::map<std::string, GangCount> gangs;
  for (const auto& [uid, pod] : store.pods()) {
    if (pod->shape.gang.empty()) continue;
    GangCount& gang = gangs[pod->shape.gang];
    gang.size = pod->shape.gang_size;
    if (pod->phase == "Succeeded") ++gang.succeeded;
    if (!HasEnded(*pod) && !pod->is_deleting) ++(pod->node.empty() ? gang.waiting : gang.bound);
  }
  return gangs;
}

int PodsToStartWith(const Shape& shape, const std::map<std::string, GangCount>& gangs) {
  if (shape.gang.empty()) return 1;
  const GangCount& gang = gangs.at(shape.gang);
  if (gang.bound > 0) return 1;
  return gang.waiting + gang.succeeded >= gang.size ? gang.waiting : 0;
}

int UseOf(const Store& store, const std::string& team, bool counts_leaving) {
  int use = 0;
  for (const auto& [uid, pod] : store.pods()) {
    if (pod->shape.team == team && !pod->node.empty() && !HasEnded(*pod) &&
        (counts_leaving || !pod->is_deleting))
      use += PeakOf(pod->shape);
  }
  return use;
}

bool QuotaAllows(const Store& store, const Shape& shape, int pods) {
  const auto quota = store.quotas().find(shape.team);
  return quota == store.quotas().end() || UseOf(store, shape.team) + (pods * PeakOf(shape)) <=
                                              quota->second.figure + quota->second.borrow_limit;
}

bool MayReclaim(const Store& store, const Shape& shape, const ApiPod& victim) {
  const std::string& other = victim.shape.team;
  return other != shape.team && victim.shape.gang.empty() && !victim.is_deleting &&
         UseOf(store, shape.team) + PeakOf(shape) <= store.quotas().at(shape.team).figure &&
         UseOf(store, other, false) - PeakOf(victim.shape) >= store.quotas().at(other).figure;
}

bool LeavesTeamBelowQuota(const Store& store, const Store::Eviction& eviction) {
  const Shape& victim = eviction.victim->shape;
  const auto quota = store.quotas().find(victim.team);
  int use = UseOf(store, victim.team, false);
  // Room may be booked for those that wait.
  for (const auto& [uid, pod] : store.pods())
    use += pod->node.empty() && pod->shape.team == victim.team ? PeakOf(pod->shape) : 0;
  const auto outranks = [&](const PodVersion& it) {
    return it->node.empty() && it->shape.priority > victim.priority;
  };
  const auto has_just_ended = [&](const Change& it) {
    return it.after && it.when >= eviction.when - 1s && !store.WasEvicted(it.after->uid) &&
           (it.is_removal || it.after->is_deleting || HasEnded(*it.after));
  };
  return quota != store.quotas().end() && victim.gang.empty() && use < quota->second.figure &&
         std::ranges::none_of(std::views::values(store.pods()), outranks) &&
         std::ranges::none_of(store.log(), has_just_ended);
}

}  // namespace gpuslice::simulation
