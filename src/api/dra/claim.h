#pragma once

#include "base/json.h"
#include "model/claim.h"

// ResourceClaims to and from the model.
namespace gpuslice::dra {

// Takes any JSON. A request is ours if it names our DeviceClass, or has been allocated one of our cards.
Claim ReadClaim(const Json& claim);

// The claim that a ResourceClaimTemplate would give, under the template's name.
Claim ReadClaimTemplate(const Json& claim_template);

inline constexpr std::size_t kMostPodClaims = 128;

// With no options. A pod has an entry here for each of its claims, whichever driver that is for.
std::vector<PodClaim> ReadPodClaims(const Json& pod);

// The API server lets no allocation be edited, so a claim gets other cards by two writes of its status: the
// first of these, and then the second on the version that the first has returned.
Json WithoutAllocation(const Json& claim);
Json WithAllocation(const Json& claim, const std::vector<ClaimedCard>& cards, const std::string& version);

// The claim for a converted entry of this pod. Kubernetes deletes it with the pod.
Json ConvertedClaim(const Pod& pod, const PodClaim& entry);

}  // namespace gpuslice::dra
