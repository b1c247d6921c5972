#include "scheduler/controllers/claim_creator.h"

#include "api/dra/claim.h"
#include "base/programs.h"

namespace gpuslice::scheduler {
namespace {

constexpr std::size_t kMostPodsGivenClaimsPerTick = 20;
constexpr Duration kClaimCreationRetry = std::chrono::seconds(5);

}  // namespace

void ClaimCreator::Tick() {
  const Time now = Clock::now();
  std::erase_if(next_try_, [&](const auto& entry) { return entry.second <= now; });
  std::vector<Pod> pods;
  cache_.WithLedger([&](const Ledger& ledger) {
    for (const Pod* pod : ledger.UnboundWithClaims()) {
      if (pod->awaits_claim && !pod->is_ending && pods.size() < kMostPodsGivenClaimsPerTick &&
          std::ranges::any_of(ClaimsOf(*pod), &PodClaim::is_converted) &&
          next_try_.emplace(pod->uid, now + kClaimCreationRetry).second)
        pods.push_back(*pod);
    }
  });
  for (const Pod& pod : pods) {
    for (const PodClaim& entry : ClaimsOf(pod)) {
      if (entry.is_converted) Create(pod, entry);
    }
  }
}

void ClaimCreator::Create(const Pod& pod, const PodClaim& entry) {
  const kube::Call call{.method = "POST",
                        .path = kube::ResourceGroupPath(pod.ns, "resourceclaims"),
                        .body = ToText(dra::ConvertedClaim(pod, entry))};
  client_.Send(call, [this, ref = kube::RefTo(pod)](const kube::Reply& reply) {
    if (reply || reply.error().status == 409) return;
    post_event_({.kind = "Pod",
                 .object = ref,
                 .reason = "GPUClaimNotCreated",
                 .message = "gpuslice-scheduler cannot create this pod's ResourceClaim, and keeps trying: " +
                            kube::Describe(reply.error()),
                 .component = kSchedulerProgram});
  });
}

}  // namespace gpuslice::scheduler
