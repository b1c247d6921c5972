#pragma once

#include "api/fields/node_rules.h"
#include "diagnose/state/pending_pod.h"
#include "diagnose/state/reader.h"
#include "model/ledger.h"
#include "report/status.h"

// One look at the cluster through the API server alone, so it works while our own programs are down.
namespace gpuslice::diagnose {

struct NodeFacts {
  NodeTraits traits;
  Counts allocatable;  // Its extended resources.
  bool is_down = false;
};

struct OtherPlugin {
  std::string node;
  std::string pod;  // NAMESPACE/NAME.
};

struct ClusterState {
  Ledger ledger;
  std::map<std::string, NodeFacts> nodes;
  std::map<std::string, Counts> extended_taken;  // By node.
  std::vector<PendingPod> waiting;               // GPU pods.
  // Those that ask for a GPU only by a name that is none of ours, such as a misspelt one or a MIG device.
  std::vector<PendingPod> waiting_for_other_gpus;
  std::vector<Json> own_pods;
  std::vector<Json> troubled;  // Bound GPU pods and agents with a container that does not run.
  TextMap last_gpu_start;      // By node, of the GPU pods that run.
  std::vector<OtherPlugin> other_plugins;
  std::vector<std::string> undercounted_hami_pods;  // NAMESPACE/NAME. See hami::GaveMoreThanAsked.
  bool knows_nodes = false;
  bool knows_some_pods = false;
  bool knows_all_pods = false;  // Else at most those of one namespace are booked.
};

// A user who may not list all pods gets those of `home`. It fails if the API server does.
Result<ClusterState> ReadClusterState(Reader& reader, const std::string& home);

}  // namespace gpuslice::diagnose
