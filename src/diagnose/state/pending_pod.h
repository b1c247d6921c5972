#pragma once

#include "api/fields/fields.h"
#include "base/clock.h"
#include "model/ledger.h"

namespace gpuslice::diagnose {

// A pod that needs a node.
struct PendingPod {
  Pod pod;
  Json rules;       // The members of its spec that choose nodes.
  Counts extended;  // What kube-scheduler sets aside for it of each extended resource.
  std::string scheduler;
  Duration age{};
};

PendingPod ReadPendingPod(const Json& pod);
PendingPod ReadPendingPod(const Json& pod, const Ledger& ledger);  // With its ResourceClaims.

// The extended resources of a resource list, and what kube-scheduler sets aside of those for a pod's spec.
Counts ExtendedIn(const Json& resources);
Counts ExtendedRequestOf(const Json& spec);

}  // namespace gpuslice::diagnose
