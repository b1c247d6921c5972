#pragma once

#include "agent/grants/node_state.h"
#include "api/usage.h"
#include "http/metrics.h"

// What is booked and used on the node at one moment.
namespace gpuslice::agent {

struct Readings {
  Node node;
  std::vector<Pod> pods;  // Those that hold a booking, as granted.
  Loads claimed;
  std::shared_ptr<const NodeState::Snapshot> known;
  std::vector<Tenant> tenants;  // They point into `known`.
  CardFigures cards;
  std::vector<ContainerUse> containers;
  std::vector<GpuTime> times;
};

// `folder` has the files of the memory limit.
Readings TakeReadings(const NodeState& state, const std::string& folder);

// On each card. A container whose use the memory limit has not seen counts with all that it has booked, so
// none of a pod's memory is ever taken for another process's. The containers that `goes_by_count` names
// count with the limiter's figure in any case.
std::vector<Bytes> UsedByPods(const Readings& readings,
                              const std::function<bool(const ContainerUse&)>& goes_by_count = nullptr);

NodeUse UseIn(const Readings& readings);

// UUID and gpu are dcgm-exporter's labels; node, namespace, pod, uid and container are kube-state-metrics'.
void AddMetrics(const Readings& readings, http::Metrics& metrics);

}  // namespace gpuslice::agent
