#pragma once

#include <optional>

#include "model/pod.h"
#include "placement/fit/refusal.h"

// Why a pod waits, in words: from our own refusals, and from what kube-scheduler says of it.
namespace gpuslice::report {

// The reason of the event in which the scheduler gives a cause that kube-scheduler's own does not.
inline constexpr const char* kUnavailableEvent = "GPUUnavailable";

struct Cause {
  std::string reason;  // One word.
  Advice advice;
};

inline Cause Because(std::string reason, std::string cause, std::string remedy = "") {
  return {.reason = std::move(reason), .advice = {.cause = std::move(cause), .remedy = std::move(remedy)}};
}

inline Cause CauseOf(const Refusal& refusal) {
  return {.reason = NameOf(refusal), .advice = AdviceOn(refusal)};
}

// The cause of the nodes that come nearest to taking a pod, as the reason why it has none.
Cause AsOverallCause(Cause cause, const std::vector<std::string>& nodes);

// The cause and the remedy as one sentence.
std::string Sentence(const Advice& advice);

// Without the remarks on preemption and claims that follow the reasons.
std::string Gist(const std::string& message);

// The cause as far as the PodScheduled condition alone tells it.
Cause CauseOf(const SchedulingCondition& condition);

// A failed call to an extender, ours or one at its address. None for any other PodScheduled condition.
std::optional<Cause> FailedCallIn(const SchedulingCondition& condition);

}  // namespace gpuslice::report
