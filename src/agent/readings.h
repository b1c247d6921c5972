#pragma once

#include "agent/node_state.h"
#include "agent/nvml.h"
#include "dialect/usage.h"
#include "http/metrics.h"

// What is booked and used on the node at one moment.
namespace gpuslice::agent {

struct Readings {
  Node node;
  std::vector<Pod> pods;  // Those that hold a booking, as granted.
  UsedMemory cards;
  std::vector<ContainerUse> containers;
};

// `folder` has the files of the memory limit.
Readings TakeReadings(const NodeState& state, UsedMemory cards, const std::string& folder);

NodeUse UseIn(const Readings& readings);

// UUID and gpu are dcgm-exporter's labels; node, namespace, pod, uid and container are kube-state-metrics'.
void AddMetrics(const Readings& readings, http::Metrics& metrics);

}  // namespace gpuslice::agent
