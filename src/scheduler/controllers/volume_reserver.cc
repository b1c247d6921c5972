#include "scheduler/controllers/volume_reserver.h"

#include "base/text.h"
#include "base/url.h"

namespace gpuslice::scheduler {
namespace {

// The wait doubles up to the last, in case kube-scheduler is slow to write the annotation.
constexpr Duration kFirstLookupWait = std::chrono::milliseconds(200);
constexpr Duration kLastLookupWait = std::chrono::seconds(15);
constexpr std::size_t kMostClaimsRead = 16;

}  // namespace

void VolumeReserver::Tick() {
  const Time now = Clock::now();
  for (std::string& uid : cache_.TakePodsWithVolumes())
    due_.emplace(now + kFirstLookupWait, Lookup{.uid = std::move(uid), .wait = kFirstLookupWait});
  while (!due_.empty() && due_.begin()->first <= now) {
    Lookup lookup = std::move(due_.extract(due_.begin()).mapped());
    const std::optional<Pod> pod = cache_.AwaitingVolume(lookup.uid);
    if (pod) {
      for (const std::string& claim : pod->volume_claims | std::views::take(kMostClaimsRead))
        ReadClaim(*pod, claim);
    }
    lookup.wait *= 2;
    if (lookup.wait <= kLastLookupWait) due_.emplace(now + lookup.wait, lookup);
  }
}

void VolumeReserver::ReadClaim(const Pod& pod, const std::string& claim) {
  const kube::Call call{
      .path = "/api/v1/namespaces/" + UrlEncode(pod.ns) + "/persistentvolumeclaims/" + UrlEncode(claim),
      .timeout = std::chrono::seconds(10)};
  client_.Send(call, [this, uid = pod.uid](const kube::Reply& reply) {
    if (!reply && reply.error().status != 404) {
      trouble_.Report(
          "cannot see on which node a pod waits for its volume, so its card is kept on the node "
          "that ranked first: " +
          kube::Describe(reply.error()));
    }
    if (!reply) return;
    trouble_.Clear();
    const Json object = ParseJson(*reply).value_or(nullptr);
    // The annotation stays on a claim that was bound for an earlier pod.
    const auto node = AnnotationOf(object, "volume.kubernetes.io/selected-node");
    if (node && TextOf(At(object, "status", "phase")) != "Bound")
      cache_.KeepForVolume(uid, std::string(*node), Clock::now());
  });
}

}  // namespace gpuslice::scheduler
