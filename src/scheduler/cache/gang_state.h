#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/clock.h"

namespace gpuslice::scheduler {

// A gang for which room is reserved. gangs.cc has the steps.
struct GangStart {
  enum class Step : std::uint8_t { kClearing, kGathering, kBinding };

  Step step = Step::kClearing;
  Time deadline;
  std::set<std::string> members;     // By UID. The gang's other pods follow one by one.
  std::vector<std::string> awaited;  // The pods that must end first.

  // Whether filter may pass this pod of the gang.
  [[nodiscard]] bool Admits(const std::string& uid) const {
    return step == Step::kBinding || (step == Step::kGathering && members.contains(uid));
  }
};

// A gang that has a pod with no node.
struct GangWait {
  Time since;
  Time plan_at;
  Time evict_at;                  // From then on, a plan may evict.
  std::uint64_t planned_for = 0;  // The ledger's count of changes.
  Duration back_off{};
  Time incomplete_since = Time::max();
  Time partial_since = Time::max();
};

}  // namespace gpuslice::scheduler
