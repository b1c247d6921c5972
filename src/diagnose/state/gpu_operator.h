#pragma once

#include "diagnose/state/cluster_state.h"

namespace gpuslice::diagnose {

// The settings of NVIDIA's GPU Operator that matter to us, from its ClusterPolicy.
struct GpuOperator {
  std::string policy;          // The ClusterPolicy's name.
  bool uses_nri = false;       // It then installs no NVIDIA runtime, and deletes its RuntimeClasses.
  bool uses_cdi_mode = false;  // Of its runtime handler nvidia.
  bool validates_plugin = false;
  bool upgrades_driver = false;
  std::string awaited_pods;  // The selector of the pods that must end before a driver upgrade.
};

// None if it is not installed. The error is for a ClusterPolicy that cannot be read on a cluster whose nodes
// have the operator's labels.
Result<std::optional<GpuOperator>> ReadGpuOperator(const ClusterState& cluster, Reader& reader);

}  // namespace gpuslice::diagnose
