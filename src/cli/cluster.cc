#include "cli/cluster.h"

#include "api/node.h"
#include "api/pod.h"
#include "base/text.h"

namespace gpuslice::cli {

void AddClusterFlags(Flags& flags, ClusterChoice& choice) {
  flags.Text("--kubeconfig", choice.kubeconfig,
             "Kubeconfig file. Default: those in KUBECONFIG, else ~/.kube/config.");
  flags.Text("--context", choice.context, "The kubeconfig's context to use.");
  flags.Text("--as", choice.as_user, "A user to act as.");
}

void AddNamespaceFlags(Flags& flags, ClusterChoice& choice) {
  flags.Text("-n,--namespace", choice.ns, "The namespace. Default: the context's, but status shows all.");
  flags.Switch("-A,--all-namespaces", choice.all_namespaces, "Look in every namespace.");
}

Result<Connection> Connect(const ClusterChoice& choice) {
  return kube::LoadConfig(kube::KubectlSources(choice.kubeconfig, choice.context))
      .transform([&](kube::Config config) {
        if (!choice.as_user.empty())
          config.impersonation = {"Impersonate-User: " + Printable(choice.as_user)};
        return Connection{.client = std::make_unique<kube::Client>(std::make_shared<kube::Login>(config)),
                          .home = FirstOf({choice.ns, config.ns}),
                          .all_contexts = config.all_contexts};
      });
}

Result<Ledger> ReadLedger(const ClusterChoice& choice, const std::string& only_node) {
  const auto connected = Connect(choice);
  if (!connected) return std::unexpected(connected.error());
  kube::Client& client = *connected->client;

  auto nodes = kube::ListAs<Node>(client, only_node.empty() ? kube::AllNodes() : kube::OneNode(only_node),
                                  kPageTimeout, ReadNode);
  if (!nodes) return std::unexpected(kube::ErrorOf(nodes.error()));
  if (!only_node.empty() && nodes->empty()) {
    return NotFoundError(NoSuchNode(only_node));
  }
  auto pods =
      kube::ListAs<Pod>(client, only_node.empty() ? kube::UnfinishedPods() : kube::PodsOnNode(only_node),
                        kPageTimeout, ReadGpuPod);
  if (!pods) return std::unexpected(kube::ErrorOf(pods.error()));

  Ledger ledger;
  ledger.ReplacePods(std::move(*pods), 0);
  ledger.ReplaceNodes(std::move(*nodes));
  return ledger;
}

}  // namespace gpuslice::cli
