#include "cluster/volumes.h"

namespace gpuslice::cluster {

const VolumeRules& Volumes::Rules() {
  constexpr std::chrono::seconds kListLife(30);
  if (listed_at_ && Clock::now() - *listed_at_ < kListLife) return rules_;
  const auto listed = kube::List(
      client_, {.resource = "persistentvolumes", .page_size = 500}, std::chrono::seconds(10),
      [&] { rules_.clear(); }, [&](const Json& volume) { AddVolumeRule(volume, rules_); });
  if (!listed) rules_.clear();
  listed_at_ = Clock::now();
  return rules_;
}

}  // namespace gpuslice::cluster
