#include "report/cause.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "base/text.h"
#include "model/quoted.h"

namespace gpuslice::report {
namespace {

// The first in the message, or "".
std::string UrlIn(const std::string& message) {
  const std::size_t start = std::min(message.find("http://"), message.find("https://"));
  if (start == std::string::npos) return "";
  std::string url = message.substr(start, message.find_first_of("\", ", start) - start);
  if (url.ends_with(':')) url.pop_back();
  return url;
}

// Go gives the innermost error last.
std::string InnermostError(const std::string& message) {
  const std::size_t cut = message.rfind(": ");
  return cut == std::string::npos ? message : message.substr(cut + 2);
}

Cause BadStatus(const std::string& url, const std::string& status) {
  const std::string cause =
      fmt::format("the extender at {} answered kube-scheduler with code {}", url, status);
  if (status != "500") {
    return Because(Reason::kExtenderMisconfigured, cause,
                   "make urlPrefix in kube-scheduler's extender entry the address of gpuslice-scheduler, "
                   "ending in /gpushare-scheduler");
  }
  return Because(
      Reason::kExtenderFailed, cause + ", which hides the reason",
      "gpushare's own extender does that when the API server refuses its update of the pod, as it does for a "
      "field such as subPathExpr; stop that extender, and run gpuslice-scheduler at its address");
}

Cause::Context ContextOf(Refusal::Cause cause) {
  using enum Refusal::Cause;
  constexpr std::array kOfPod = {kTooFewCards,      kCardsTooSmall, kCardsUnhealthy, kMemoryTaken,
                                 kComputeTaken,     kNoIdleCard,    kOverQuota,      kMigTaken,
                                 kLinkedCardsTaken, kNoMig,         kOnlyMig,        kNoLinkedCards};
  constexpr std::array kOfNode = {kNodeFault,      kSpellingOff, kNotOffered,
                                  kResourcePaused, kNoTrigger,   kDevicesTaken};
  if (std::ranges::contains(kOfPod, cause)) return Cause::Context::kPod;
  return std::ranges::contains(kOfNode, cause) ? Cause::Context::kNode : Cause::Context::kNone;
}

}  // namespace

Cause CauseOf(const Refusal& refusal) {
  return {
      .reason = ReasonOf(refusal), .context = ContextOf(refusal.reason.cause), .advice = AdviceOn(refusal)};
}

std::string Gist(const std::string& message) {
  std::string gist =
      message.substr(0, std::min({message.find(" no new claims"), message.find(" still not schedulable"),
                                  message.find(" preemption:")}));
  if (gist.ends_with('.')) gist.pop_back();
  return gist;
}

std::optional<Cause> FailedCallIn(const SchedulingCondition& condition) {
  const std::string& message = condition.message;
  if (condition.kind != SchedulingCondition::Kind::kError) return std::nullopt;
  if (message.contains(kSchedulerNotReadyWords)) {
    return Because(Reason::kExtenderNotReady, message,
                   "give gpuslice-scheduler what it lacks; kubectl gpuslice doctor checks its rights");
  }
  const std::string url = UrlIn(message);
  if (const std::size_t code = message.rfind(", code ");
      message.contains("with extender at URL") && code != std::string::npos)
    return BadStatus(url, message.substr(code + 7, 3));
  if (!url.ends_with("/filter") && !url.ends_with("/bind")) return std::nullopt;
  if (message.ends_with("EOF") || message.contains("connection reset")) {
    return Because(
        Reason::kExtenderHungUp,
        fmt::format("the extender at {} hung up on kube-scheduler ({})", url, InnermostError(message)),
        "gpushare's own extender does that when its entry has nodeCacheCapable: false; stop it, and run "
        "gpuslice-scheduler at its address, which takes both forms");
  }
  return Because(
      Reason::kExtenderUnreachable,
      fmt::format("kube-scheduler cannot reach the extender at {} ({})", url, InnermostError(message)),
      "run gpuslice-scheduler beside the kube-scheduler that leads, listening at that address; the chart "
      "does so with mode=drop-in");
}

Cause WhyNotTried(std::chrono::nanoseconds age, const std::string& scheduler) {
  if (age < kTimeToBeTried) {
    return Because(Reason::kNotTried, "no scheduler has tried the pod yet",
                   "if that lasts, check its schedulerName");
  }
  return Because(Reason::kSchedulerAbsent,
                 fmt::format("no scheduler{} has tried the pod, which is over {} s old",
                             scheduler.empty() ? "" : " named " + scheduler, kTimeToBeTried.count()),
                 "check that the scheduler in its schedulerName runs, leads and has no long queue");
}

Cause CauseOf(const SchedulingCondition& condition) {
  switch (condition.kind) {
    case SchedulingCondition::Kind::kNotTried:
      return WhyNotTried({});
    case SchedulingCondition::Kind::kGated:
      return Because(
          Reason::kGated, "the pod has scheduling gates, so no scheduler tries it yet",
          "wait for the controller that set spec.schedulingGates, such as a queue, to remove them");
    case SchedulingCondition::Kind::kNoNode:
      return Because(Reason::kOtherRule, "its scheduler says: " + Gist(condition.message), "");
    case SchedulingCondition::Kind::kError:
      return FailedCallIn(condition).value_or(
          Because(Reason::kSchedulerError, "its scheduler's last try failed: " + condition.message, ""));
  }
  std::unreachable();
}

}  // namespace gpuslice::report
