#include <fmt/format.h>

#include "api/pod.h"
#include "base/text.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/explain/start_failure.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

// By the pod's UID.
TextMap SandboxMessages(const DoctorContext& context) {
  TextMap messages;
  if (context.cluster.troubled.empty()) return messages;
  for (const Json& event : EventsWithReason(context, kSandboxEvent))
    messages[TextAt(event, "involvedObject", "uid")] = TextAt(event, "message");
  return messages;
}

// A pod that has failed stays until someone deletes it, also after its node has been mended.
bool MayBeMended(const ClusterState& cluster, const Json& failed) {
  const std::string last_start = ValueOf(cluster.last_gpu_start, TextAt(failed, "spec", "nodeName"));
  return PredatesAgent(cluster, failed) ||
         (!last_start.empty() && TextAt(failed, "status", "startTime") <= last_start);
}

}  // namespace

Check CheckContainerStarts(const DoctorContext& context) {
  const ClusterState& cluster = context.cluster;
  Check check{.summary = "no GPU container has failed to start; --canary starts one"};
  struct Shared {
    std::string cause;  // Of the first pod.
    std::vector<std::string> pods;
  };
  std::map<std::pair<std::string, std::string>, Shared> by_node_and_fix;
  const auto note = [&](const Json& pod, const std::string& sandbox_message) {
    const std::optional<StartFailure> failure = WhyCannotStart(cluster, pod, sandbox_message);
    if (!failure) return;
    const auto& [cause, fix] = failure->advice;
    if (failure->is_pods_own) {
      check.Warn("pod " + NameOf(pod), cause, fix);
    } else {
      by_node_and_fix.try_emplace({TextAt(pod, "spec", "nodeName"), fix}, Shared{.cause = cause})
          .first->second.pods.push_back(NameOf(pod));
    }
  };
  const Result<bool> listed = context.reader.List(
      FailedPods(context), "failed pods are not checked",
      [&] {
        check.findings.clear();
        by_node_and_fix.clear();
      },
      [&](const Json& pod) {
        if (ReadGpuPod(pod) && !MayBeMended(cluster, pod)) note(pod, "");
      });
  check.was_skipped = !listed.value_or(false);
  const TextMap sandboxes = SandboxMessages(context);
  for (const Json& pod : cluster.troubled) note(pod, ValueOf(sandboxes, TextAt(pod, "metadata", "uid")));
  for (const auto& [key, shared] : by_node_and_fix) {
    const auto& [name, fix] = key;
    const Node* node = cluster.ledger.FindNode(name);
    check.Add(node == nullptr || IsInService(context, *node), "node " + name,
              fmt::format("in {} {}, {}", shared.pods.size() == 1 ? "pod" : "pods", FirstFew(shared.pods, 3),
                          shared.cause),
              fix);
  }
  return check;
}

}  // namespace gpuslice::diagnose
