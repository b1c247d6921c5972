#include <fmt/format.h>

#include "api/dra/names.h"
#include "base/text.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/state/own_objects.h"
#include "diagnose/state/own_pods.h"

namespace gpuslice::diagnose {
namespace {

// Returns false if nothing more can be checked.
bool CheckDeviceClass(const DoctorContext& context, Check& check) {
  kube::Client& client = context.reader.client();
  const kube::Reply reply = client.Do({.path = kube::ResourceGroupPath("", "deviceclasses", dra::kDriver)});
  if (reply || reply.error().status != 404) return true;
  if (!client.Do({.path = std::string("/apis/") + kube::kResourceGroup})) {
    check.Fail(
        "the API server",
        fmt::format("it does not serve {}, so no pod can have a claim for a card", kube::kResourceGroup),
        dra::kRemedyForGate);
    return false;
  }
  check.Fail(fmt::format("deviceclass {}", dra::kDriver),
             "it does not exist, so no claim for a card can be allocated",
             "kubectl apply -f config/device-class.yaml");
  return true;
}

void CheckNodesServeClaims(const DoctorContext& context, Check& check) {
  for (const Node* node : context.cluster.ledger.Nodes()) {
    const Json* agent = AgentPodOn(context.cluster, node->name);
    if (agent == nullptr || node->serves_claims || !IsServing(*node) || !IsInService(context, *node))
      continue;
    check.Fail(TitleOf(*node), "its agent serves no ResourceClaims",
               fmt::format("{}; kubectl logs {} says whether that is what it lacks", dra::kRemedyForGate,
                           ArgumentsFor(*agent)));
  }
}

// Our scheduler writes its record on every pod that it binds.
void CheckPodsCameThroughUs(const DoctorContext& context, Check& check) {
  std::vector<std::string> skipped;
  for (const Node* node : context.cluster.ledger.Nodes()) {
    for (const Pod* pod : context.cluster.ledger.PodsOn(node->name)) {
      if (HasClaimForGpu(*pod) && !pod->as_read->record) skipped.push_back(FullName(*pod));
    }
  }
  if (skipped.empty()) return;
  std::ranges::sort(skipped);
  check.Warn("pod " + FirstFew(skipped, 3),
             "it has a claim, and was bound without gpuslice-scheduler, so by first fit and past any quota",
             "check its schedulerName, and that the extender's entry in that scheduler's configuration has "
             "no managedResources");
}

}  // namespace

bool ServesClaims(const DoctorContext& context) {
  return std::ranges::any_of(context.cluster.ledger.Nodes(), &Node::serves_claims) ||
         std::ranges::any_of(context.Own("agent"),
                             [](const Workload* it) { return FlagIn(it->PodSpec(), "--dra") == "true"; });
}

Check CheckClaims(const DoctorContext& context) {
  if (!ServesClaims(context)) {
    Check check{.summary = "no agent serves ResourceClaims, and no pod waits with one"};
    for (const PendingPod& pending : context.cluster.waiting) {
      if (!HasClaimForGpu(pending.pod) || !check.findings.empty()) continue;
      check.Fail("pod " + FullName(pending.pod),
                 "it has a ResourceClaim for a card, and no agent serves those",
                 "set the chart's dra.enabled, or start the agents with --dra");
    }
    return check;
  }
  Check check{.summary = "the agents serve ResourceClaims, and their DeviceClass exists"};
  if (CheckDeviceClass(context, check)) CheckNodesServeClaims(context, check);
  CheckPodsCameThroughUs(context, check);
  return check;
}

}  // namespace gpuslice::diagnose
