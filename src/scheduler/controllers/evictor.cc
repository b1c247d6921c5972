#include "scheduler/controllers/evictor.h"

#include <fmt/format.h>

#include "api/pod.h"
#include "base/text.h"

namespace gpuslice::scheduler {

Result<std::optional<Protection>> WhyNotEvictable(kube::Client& client, const Pod& victim) {
  const kube::Reply tried = client.Do(kube::EvictPod(kube::RefTo(victim), true));
  if (tried) return std::nullopt;
  // A budget answers 429, as a server that is busy does, and a webhook with any status. Only the text tells.
  const std::string& message = tried.error().message;
  const bool is_rule = message.contains("denied the request") || message.contains("denied request");
  const bool is_budget = message.contains("violate the pod's disruption budget") ||
                         message.contains("more than one PodDisruptionBudget") ||
                         message.starts_with("poddisruptionbudget.policy ");
  if (!is_rule && !is_budget) return std::unexpected(kube::ErrorOf(tried.error()));
  return Protection{
      .is_budget = !is_rule,
      .name = fmt::format("for {} the API server says: {}", FullName(victim), Shorten(message, 250)),
      .budgets = is_rule ? std::vector<std::string>() : std::vector{victim.ns + "/*"}};
}

bool StillWaits(kube::Client& client, const Pod& pod) {
  const kube::Reply reply = client.Do(kube::GetPod(kube::RefTo(pod), std::chrono::seconds(10)));
  const Pod now = ReadPod(kube::DocumentIn(reply).value_or(nullptr));
  return now.uid == pod.uid && now.node.empty() && !now.is_ending;
}

}  // namespace gpuslice::scheduler
