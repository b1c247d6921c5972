#pragma once

#include "diagnose/explain/explanation.h"

// Why a kubelet refused a pod, and how a pod came to it with no card chosen.
namespace gpuslice::diagnose {

// None unless the kubelet refused the pod.
std::optional<report::Cause> WhyNotAdmitted(const ClusterState& cluster, const Json& pod);

// Whether this member, as in {"spec", "nodeName"}, was written by other means than a Binding.
bool WasWrittenDirectly(const Json& pod, const std::vector<std::string>& path);

// For a pod that reached its node with no card chosen.
report::Cause WhySkipped(const ClusterState& cluster, const Json& pod);

}  // namespace gpuslice::diagnose
