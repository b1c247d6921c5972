#pragma once

#include "base/clock.h"

// How long each of the scheduler's promises lasts. model/promises.h says what each is for.
namespace gpuslice::scheduler {

inline constexpr Duration kHoldLength = std::chrono::seconds(2);
// kube-scheduler backs off for up to 10 s.
inline constexpr Duration kRequeueLength = std::chrono::seconds(15);
// From the last victim's end. A pod that does not come by then has another trouble.
inline constexpr Duration kEvictionLength = std::chrono::seconds(60);
// kube-scheduler's own default wait for a volume.
inline constexpr Duration kVolumeLength = std::chrono::minutes(10);
// For a gang's members to come to their binds. The first of those waits as long, and the extender entry's
// httpTimeout is 30 s.
inline constexpr Duration kGatheringLength = std::chrono::seconds(20);
// For its Bindings to be seen, or to be tried again. A write of unknown outcome holds its booking for 40 s.
inline constexpr Duration kGangBindingLength = std::chrono::seconds(55);

}  // namespace gpuslice::scheduler
