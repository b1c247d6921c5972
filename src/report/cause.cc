#include "report/cause.h"

#include <format>
#include <utility>

#include "base/text.h"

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
      std::format("the extender at {} answered kube-scheduler with code {}", url, status);
  if (status != "500") {
    return Because("ExtenderMisconfigured", cause,
                   "make urlPrefix in kube-scheduler's extender entry the address of gpuslice-scheduler, "
                   "ending in /gpushare-scheduler");
  }
  return Because(
      "ExtenderFailed", cause + ", which hides the reason",
      "gpushare's own extender does that when the API server refuses its update of the pod, as it does for a "
      "field such as subPathExpr; stop that extender, and run gpuslice-scheduler at its address");
}

}  // namespace

Cause AsOverallCause(Cause cause, const std::vector<std::string>& nodes) {
  if (nodes.empty() || cause.reason == "NoAgent") {
    return Because(
        "NoAgent", "no node has shared GPUs, because gpuslice-agent runs on none",
        "start it on each GPU node; with the chart, run kubectl label node NODE gpuslice.io/enabled=true");
  }
  if (std::string& text = cause.advice.cause; text.contains("the node") || cause.reason == "Taint")
    text = std::format("on {}, {}", FirstFew(nodes, 3), text);
  return cause;
}

std::string Sentence(const Advice& advice) {
  return advice.remedy.empty() ? advice.cause : advice.cause + "; " + advice.remedy;
}

std::string Gist(const std::string& message) {
  std::string gist =
      message.substr(0, std::min(message.find(" no new claims"), message.find(" preemption:")));
  if (gist.ends_with('.')) gist.pop_back();
  return gist;
}

std::optional<Cause> FailedCallIn(const SchedulingCondition& condition) {
  const std::string& message = condition.message;
  if (condition.kind != SchedulingCondition::Kind::kError) return std::nullopt;
  if (message.contains("gpuslice-scheduler is not ready")) {
    return Because("ExtenderNotReady", message,
                   "give gpuslice-scheduler what it lacks; kubectl gpuslice doctor checks its rights");
  }
  const std::string url = UrlIn(message);
  if (const std::size_t code = message.rfind(", code ");
      message.contains("with extender at URL") && code != std::string::npos)
    return BadStatus(url, message.substr(code + 7, 3));
  if (!url.ends_with("/filter") && !url.ends_with("/bind")) return std::nullopt;
  if (message.ends_with("EOF") || message.contains("connection reset")) {
    return Because(
        "ExtenderHungUp",
        std::format("the extender at {} hung up on kube-scheduler ({})", url, InnermostError(message)),
        "gpushare's own extender does that when its entry has nodeCacheCapable: false; stop it, and run "
        "gpuslice-scheduler at its address, which takes both forms");
  }
  return Because(
      "ExtenderUnreachable",
      std::format("kube-scheduler cannot reach the extender at {} ({})", url, InnermostError(message)),
      "run gpuslice-scheduler beside the kube-scheduler that leads, listening at that address; the chart "
      "does "
      "so with mode=drop-in");
}

Cause CauseOf(const SchedulingCondition& condition) {
  switch (condition.kind) {
    case SchedulingCondition::Kind::kNotTried:
      return Because("NotTried", "no scheduler has tried the pod yet",
                     "if that lasts, check its schedulerName");
    case SchedulingCondition::Kind::kGated:
      return Because(
          "Gated", "the pod has scheduling gates, so no scheduler tries it yet",
          "wait for the controller that set spec.schedulingGates, such as a queue, to remove them");
    case SchedulingCondition::Kind::kNoNode:
      return Because("OtherRule", "its scheduler says: " + Gist(condition.message), "");
    case SchedulingCondition::Kind::kError:
      return FailedCallIn(condition).value_or(
          Because("SchedulerError", "its scheduler's last try failed: " + condition.message, ""));
  }
  std::unreachable();
}

}  // namespace gpuslice::report
