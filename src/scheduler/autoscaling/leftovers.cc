#include "scheduler/autoscaling/leftovers.h"

#include "api/autoscaling.h"
#include "scheduler/autoscaling/placeholders.h"

namespace gpuslice::scheduler {
namespace {

void AddCallsForPod(const Json& object, std::vector<kube::Call>& calls) {
  const kube::Ref pod{.ns = TextAt(object, "metadata", "namespace"),
                      .name = TextAt(object, "metadata", "name"),
                      .uid = TextAt(object, "metadata", "uid")};
  const Json& labels = At(object, "metadata", "labels");
  if (!At(labels, kPlaceholderLabel).is_null() &&
      At(object, "spec", "schedulerName") == kPlaceholderScheduler) {
    calls.insert(calls.begin(), kube::DeletePod(pod));
    return;
  }
  if (!At(labels, kOccupiesLabel).is_null()) calls.push_back(SetOccupiesLabel(pod, false));
  if (AnnotationOf(object, kScaleUpAnnotation))
    calls.push_back(kube::AnnotatePod(pod, {{kScaleUpAnnotation, nullptr}}, std::chrono::seconds(10)));
}

void AddCallsForNode(const Json& object, std::vector<kube::Call>& calls) {
  const Guard guard = ReadGuard(object);
  if (!guard.is_marked) return;
  calls.push_back(kube::PatchNode(TextAt(object, "metadata", "name"),
                                  GuardPatch(guard, false, TextAt(object, "metadata", "resourceVersion"))));
}

// A write fails if its object has changed, so only a list that finds nothing shows that the work is done.
Result<> RemoveFromAll(kube::Client& client, const kube::Collection& collection,
                       void (*add_calls)(const Json&, std::vector<kube::Call>&)) {
  constexpr int kMostPasses = 5;
  for (int pass = 0; pass < kMostPasses; ++pass) {
    std::vector<kube::Call> calls;
    const auto listed = kube::List(
        client, collection, std::chrono::seconds(30), [&] { calls.clear(); },
        [&](const Json& object) { add_calls(object, calls); });
    if (!listed) return std::unexpected(kube::ErrorOf(listed.error()));
    Result<> outcome;
    for (const kube::Call& call : calls) {
      if (Result<> written = WriteUnlessOutdated(client, call); !written) outcome = std::move(written);
    }
    if (calls.empty() || !outcome) return outcome;
  }
  return UnavailableError("they keep coming back on some " + collection.resource,
                          "stop every gpuslice-scheduler that runs with --autoscaling");
}

}  // namespace

Result<> RemoveAutoscalingLeftovers(kube::Client& client) {
  const Result<> of_pods = RemoveFromAll(client, kube::UnfinishedPods(), AddCallsForPod);
  return RemoveFromAll(client, kube::AllNodes(), AddCallsForNode).and_then([&] { return of_pods; });
}

}  // namespace gpuslice::scheduler
