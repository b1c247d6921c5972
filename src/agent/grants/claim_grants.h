#pragma once

#include "agent/grants/node_pods.h"
#include "kube/api.h"

// The ResourceClaims that the agent has prepared. No I/O happens here.
namespace gpuslice::agent {

struct ClaimGrant {
  kube::Ref claim;
  std::vector<ClaimedCard> allocation;
  // Whether each request has a limit and a delivery of its own. Else the claim has one for all of them. The
  // kubelet prepares a claim once, so its first pod decides that.
  bool is_divided = false;

  friend bool operator==(const ClaimGrant& a, const ClaimGrant& b) {
    return a.claim.uid == b.claim.uid && a.allocation == b.allocation;
  }
};

using ClaimGrants = std::map<std::string, ClaimGrant>;  // By the claim's UID.

// Null unless the pod names the claim, and has not finished.
const PodClaim* EntryFor(const kube::Ref& claim, const Pod& pod);

// The pod for which a claim is counted and reported, with its entry for the claim.
struct ClaimUser {
  const NodePod* pod = nullptr;
  const PodClaim* entry = nullptr;
};
// None if no unfinished pod names the claim. Like a pod's own grant, it then holds nothing.
std::optional<ClaimUser> FirstUserOf(const kube::Ref& claim, const Pods& pods);

// Whether the claim has several requests, and each container of this entry names one of them.
bool DividesClaim(const PodClaim& entry, const std::vector<ClaimedCard>& allocation);

// What is held to one limit: a container, or all the containers that use a claim or one request of it.
struct Tenant {
  const Pod* pod = nullptr;
  std::string folder_uid;    // Its files are under this UID, which is its pod's or its claim's,
  std::string folder_name;   // and then this name.
  ContainerRequest request;  // Its name is the one in metrics. Its compute is the most on any card.
  std::map<std::string, Share> shares;  // By UUID.
  std::string claim_request;            // For a divided claim.
};

// These point into `pod`, `user` and `pods`.
Tenant TenantOf(const Pod& pod, const ContainerRequest& container, const Placement& located,
                const Node& node);
std::vector<Tenant> TenantsOf(const ClaimGrant& grant, const ClaimUser& user);
std::vector<Tenant> TenantsOf(const Pods& pods, const Grants& grants, const ClaimGrants& claims,
                              const Node& node);

// As the scheduler does, it takes the claims of one pod together.
Loads LoadsOf(const ClaimGrants& claims, const Pods& pods, const Node& node);

}  // namespace gpuslice::agent
