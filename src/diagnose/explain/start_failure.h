#pragma once

#include "diagnose/state/cluster_state.h"

// Why the container runtime does not start a container that has been given its card.
namespace gpuslice::diagnose {

// The reason of the event that is the only sign of a runtime handler that the node lacks.
inline constexpr const char* kSandboxEvent = "FailedCreatePodSandBox";

struct StartFailure {
  Advice advice;
  bool is_pods_own = false;  // Else the node's other GPU pods fail in the same way.
};

// `sandbox_message` is that of the pod's kSandboxEvent, or "". None if the pod's containers start, or fail
// for a reason that has nothing to do with GPUs.
std::optional<StartFailure> WhyCannotStart(const ClusterState& cluster, const Json& pod,
                                           const std::string& sandbox_message);

// Whether kubectl logs can tell why the pod does not run: its container has been started.
bool HasLogs(const Json& pod);

// For a pod that has none, whatever kept it from starting.
std::string RemedyWithoutLogs(const Json& pod, const std::string& sandbox_message);

// The runtime's error for a container or a sandbox that it could not start, or "".
std::string StartErrorOf(const Json& pod, const std::string& sandbox_message);

// Whether the node's present agent started after the kubelet had admitted the pod, perhaps with other
// settings.
bool PredatesAgent(const ClusterState& cluster, const Json& pod);

// The remedy that gives the node's agent a setting: by the chart's VALUE=..., or by the --flag=... for it.
std::string ChangeAgent(const ClusterState& cluster, const std::string& node, const std::string& value,
                        const std::string& flag);

}  // namespace gpuslice::diagnose
