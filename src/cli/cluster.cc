#include "cli/cluster.h"

#include "dialect/node.h"
#include "dialect/pod.h"
#include "kube/api.h"

namespace gpuslice::cli {

void AddClusterFlags(Flags& flags, ClusterChoice& choice) {
  flags.Text("--kubeconfig", choice.kubeconfig,
             "Kubeconfig file. Default: those in KUBECONFIG, else ~/.kube/config.");
  flags.Text("--context", choice.context, "The kubeconfig's context to use.");
}

Result<Ledger> ReadLedger(const ClusterChoice& choice, const std::string& only_node) {
  auto config = kube::LoadConfig(kube::KubectlSources(choice.kubeconfig, choice.context));
  if (!config) return std::unexpected(config.error());
  kube::Client client(std::make_shared<kube::Login>(std::move(*config)));
  const std::chrono::seconds timeout(30);

  auto nodes = kube::ListAs<Node>(client, only_node.empty() ? kube::AllNodes() : kube::OneNode(only_node),
                                  timeout, ReadNode);
  if (!nodes) return std::unexpected(nodes.error().message);
  if (!only_node.empty() && nodes->empty()) {
    return std::unexpected("nodes \"" + only_node + "\" not found; kubectl get nodes lists them");
  }
  auto pods = kube::ListAs<Pod>(
      client, only_node.empty() ? kube::UnfinishedPods() : kube::PodsOnNode(only_node), timeout, ReadGpuPod);
  if (!pods) return std::unexpected(pods.error().message);

  Ledger ledger;
  ledger.ReplacePods(std::move(*pods), 0);
  ledger.ReplaceNodes(std::move(*nodes));
  return ledger;
}

}  // namespace gpuslice::cli
