#pragma once

#include "diagnose/state/cluster_state.h"

// The pods of gpuslice's own chart, and the ways to reach them.
namespace gpuslice::diagnose {

// The chart's pods of a component, ready ones first.
std::vector<const Json*> OwnPods(const ClusterState& cluster, const std::string& component);

// The chart's agent on the node, or null.
const Json* AgentPodOn(const ClusterState& cluster, const std::string& node);

// The schedulerName that the chart's webhook gives GPU pods, if that is a scheduler of the chart's. Else "".
std::string OwnSchedulerName(const ClusterState& cluster);

// The paths by which the API server passes calls on to the nodes' agents, by node.
TextMap AgentPaths(const ClusterState& cluster);

}  // namespace gpuslice::diagnose
