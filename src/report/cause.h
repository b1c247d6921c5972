#pragma once

#include <chrono>
#include <optional>

#include "model/pod.h"
#include "report/reason.h"

// Why a pod waits, in words: from our own refusals, and from what kube-scheduler says of it.
namespace gpuslice::report {

// The reason of the event in which the scheduler gives a cause that kube-scheduler's own does not.
inline constexpr const char* kUnavailableEvent = "GPUUnavailable";
inline constexpr const char* kUnavailableEventEnd = ". For each node's reason, run kubectl gpuslice explain";

// On the event GPUPreemptionBlocked: Protection::budgets, with commas between them.
inline constexpr const char* kBudgetsAnnotation = "gpuslice.io/disruption-budgets";

// A scheduler that is running has tried a pod by this age.
inline constexpr std::chrono::seconds kTimeToBeTried(3);

struct Cause {
  // What a reader must be told before the cause's sentence.
  enum class Context : std::uint8_t {
    kNone,
    kPod,   // The sentence has no subject, as in "needs 4 GiB".
    kNode,  // It speaks of "the node".
  };

  Reason reason = Reason::kNotTried;
  Context context = Context::kNone;
  Advice advice;
};

inline Cause Because(Reason reason, std::string cause, std::string remedy = "") {
  return {.reason = reason, .advice = {.cause = std::move(cause), .remedy = std::move(remedy)}};
}

Cause CauseOf(const Refusal& refusal);

// Without the remarks on preemption and claims that follow the reasons.
std::string Gist(const std::string& message);

// The cause as far as the PodScheduled condition alone tells it.
Cause CauseOf(const SchedulingCondition& condition);

// For a pod that no scheduler has tried for so long. `scheduler` is its schedulerName, where that is known.
Cause WhyNotTried(std::chrono::nanoseconds age, const std::string& scheduler = "");

// A failed call to an extender, ours or one at its address. None for any other PodScheduled condition.
std::optional<Cause> FailedCallIn(const SchedulingCondition& condition);

}  // namespace gpuslice::report
