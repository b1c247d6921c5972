#pragma once

#include "simulation/store.h"

// What teams and gangs hold in the store. Their pods have one container on one card.
namespace gpuslice::simulation {

struct GangCount {
  int size = 0;
  int bound = 0;  // And neither ended nor being deleted.
  int waiting = 0;
  int succeeded = 0;

  [[nodiscard]] bool IsPartial() const { return bound > 0 && waiting > 0 && bound + succeeded < size; }
};
std::map<std::string, GangCount> CountGangs(const Store& store);

// How many pods must start for this one to: itself, or those of its gang. 0 if too few exist.
int PodsToStartWith(const Shape& shape, const std::map<std::string, GangCount>& gangs);

// In GiB, of its bound pods. Those that are being deleted are counted only with `counts_leaving`.
int UseOf(const Store& store, const std::string& team, bool counts_leaving = true);

// Whether the team's quota and its borrow limit leave room for that many more such pods.
bool QuotaAllows(const Store& store, const Shape& shape, int pods);

// Whether a pod of that shape stays within its quota, and the victim's team has its own without the victim.
bool MayReclaim(const Store& store, const Shape& shape, const ApiPod& victim);

// Call it right after the eviction. It is false if a more important pod waits, or if the plan may have
// counted a pod that has just ended by itself.
bool LeavesTeamBelowQuota(const Store& store, const Store::Eviction& eviction);

}  // namespace gpuslice::simulation
