#pragma once

#include "diagnose/explain/explanation.h"

// Why a pod has no node.
namespace gpuslice::diagnose {

using report::kTimeToBeTried;

Explanation ExplainWaiting(const ClusterState& cluster, const PendingPod& pending,
                           const NodeVerdicts& verdicts);

// Every waiting GPU pod of the cluster state, by namespace and name. Pods that ask alike share their
// verdicts.
void ForEachWaiting(const ClusterState& cluster,
                    const std::function<void(const PendingPod&, Explanation)>& use);

// What a pod is told whose scheduler does not call the extender.
report::Cause WhyNotCalled(const ClusterState& cluster, const std::string& scheduler);

// FilterNodes, and what holds back a pod that exists.
NodeVerdicts JudgeWaiting(const ClusterState& cluster, const PendingPod& pending);

}  // namespace gpuslice::diagnose
