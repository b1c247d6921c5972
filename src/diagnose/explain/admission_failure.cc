#include "diagnose/explain/admission_failure.h"

#include <fmt/format.h>

#include "api/pod.h"
#include "diagnose/explain/waiting.h"
#include "model/quoted.h"

namespace gpuslice::diagnose {
namespace {

// What the device plugin, or the kubelet's device manager, said.
std::string InnerMessage(std::string message) {
  for (const std::string_view start :
       {"Pod was rejected: ", "Allocate failed due to ", "desc = ", "gpuslice: "}) {
    if (const std::size_t at = message.find(start); at != std::string::npos)
      message.erase(0, at + start.size());
  }
  return message.substr(0, message.rfind(", which is unexpected"));
}

}  // namespace

bool WasWrittenDirectly(const Json& pod, const std::vector<std::string>& path) {
  // A Binding leaves no entry in managedFields.
  return std::ranges::any_of(ItemsOf(At(pod, "metadata", "managedFields")), [&](const Json& entry) {
    const Json* fields = &At(entry, "fieldsV1");
    for (const std::string& member : path) fields = &At(*fields, "f:" + member);
    return !fields->is_null();
  });
}

report::Cause WhySkipped(const ClusterState& cluster, const Json& pod) {
  if (!WasWrittenDirectly(pod, {"spec", "nodeName"}))
    return WhyNotCalled(cluster, TextAt(pod, "spec", "schedulerName"));
  return Because(Reason::kSchedulerSkipped, "it sets nodeName, so no scheduler chose a card for it",
                 "create the pod again with a nodeSelector on kubernetes.io/hostname in place of nodeName");
}

std::optional<report::Cause> WhyNotAdmitted(const ClusterState& cluster, const Json& pod) {
  const std::string reason = TextAt(pod, "status", "reason");
  if (reason != "UnexpectedAdmissionError" && !reason.starts_with("OutOf")) return std::nullopt;
  const std::string said = InnerMessage(TextAt(pod, "status", "message"));
  const std::string failed = fmt::format("it failed admission on {}", TextAt(pod, "spec", "nodeName"));
  const Pod read = ReadPod(pod);
  const bool had_no_card = AsksForGpu(read) && !read.record && !read.legacy;
  const bool is_dead = TextAt(pod, "status", "message").contains("code = Unavailable") ||
                       said.contains("no healthy devices") || said.contains("unregistered");
  if (is_dead) {
    return Because(
        Reason::kPluginDown,
        fmt::format("{}, where the device plugin was down or died in the call ({}){}", failed, said,
                    had_no_card ? ". It came with no card chosen, which crashes Volcano's own plugin" : ""),
        "make sure that gpuslice-agent, and no other GPU plugin, runs on the node, then create the pod "
        "again");
  }
  const Advice advice = ReadQuotedAdvice(said);
  if (had_no_card && reason != "OutOfcpu" && reason != "OutOfmemory" && reason != "OutOfpods") {
    report::Cause cause = WhySkipped(cluster, pod);
    cause.advice.cause = fmt::format("{} ({}), because {}", failed, advice.cause, cause.advice.cause);
    if (said.contains(kDoesNotFitWords) || said.contains("equested") ||
        said.contains("failed to find gpu id"))
      return cause;
  }
  return Because(Reason::kAdmissionFailed, fmt::format("{}: {}", failed, advice.cause),
                 FirstOf({advice.remedy, "create the pod again"}));
}

}  // namespace gpuslice::diagnose
