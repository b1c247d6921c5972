#pragma once

#include "base/flags.h"
#include "base/result.h"
#include "kube/api.h"
#include "model/ledger.h"

namespace gpuslice::cli {

// kubectl's own ways to choose a cluster.
struct ClusterChoice {
  std::string kubeconfig;
  std::string context;
  std::string as_user;
  std::vector<std::string> as_groups;
  std::string request_timeout = "0";
  std::string ns;
  bool all_namespaces = false;
};

void AddClusterFlags(Flags& flags, ClusterChoice& choice);
void AddNamespaceFlags(Flags& flags, ClusterChoice& choice);

inline constexpr std::chrono::seconds kPageTimeout(30);

struct Connection {
  std::unique_ptr<kube::Client> client;
  std::string home;  // The namespace of -n, else of the context.
  std::vector<std::string> all_contexts;
};

Result<Connection> Connect(const ClusterChoice& choice);

inline std::string NoSuchNode(const std::string& name) {
  return "nodes \"" + name + "\" not found; kubectl get nodes lists them";
}

// Reads the nodes and their pods from the API server alone, so it works while our own programs are down.
// `only_node` may be empty.
Result<Ledger> ReadLedger(const ClusterChoice& choice, const std::string& only_node);

}  // namespace gpuslice::cli
