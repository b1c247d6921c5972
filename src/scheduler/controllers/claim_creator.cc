#include "scheduler/controllers/claim_creator.h"

#include "api/dra/claim.h"
#include "base/programs.h"

namespace gpuslice::scheduler {
namespace {

constexpr std::size_t kMostClaimsCreatedPerTick = 20;  // And the rest of the last pod's.
constexpr Duration kClaimCreationRetry = std::chrono::seconds(5);

}  // namespace

void ClaimCreator::Tick() {
  const Time now = Clock::now();
  std::erase_if(next_try_, [&](const auto& entry) { return entry.second <= now; });
  std::vector<std::pair<Pod, PodClaim>> missing;
  cache_.WithLedger([&](const Ledger& ledger) {
    for (const Pod* pod : ledger.UnboundWithClaims()) {
      if (!pod->awaits_claim || pod->is_ending || missing.size() >= kMostClaimsCreatedPerTick ||
          next_try_.contains(pod->uid))
        continue;
      for (const PodClaim& entry : ClaimsOf(*pod)) {
        if (!entry.is_converted || ledger.FindClaim(pod->ns, entry.claim) != nullptr) continue;
        missing.emplace_back(*pod, entry);
        next_try_[pod->uid] = now + kClaimCreationRetry;
      }
    }
  });
  for (const auto& [pod, entry] : missing) Create(pod, entry);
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
