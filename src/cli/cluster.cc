#include "cli/cluster.h"

#include "api/fields/fields.h"
#include "base/text.h"
#include "cluster/ledger_sources.h"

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

  Ledger ledger;
  cluster::LedgerSource nodes = cluster::NodeSource(cluster::Unguarded(ledger));
  cluster::LedgerSource pods = cluster::PodSource(cluster::Unguarded(ledger));
  if (!only_node.empty()) {
    nodes.collection = kube::OneNode(only_node);
    pods.collection = kube::PodsOnNode(only_node);
  }
  if (const auto loaded = cluster::Load(client, nodes, kPageTimeout); !loaded)
    return std::unexpected(kube::ErrorOf(loaded.error()));
  if (!only_node.empty() && ledger.NodeCount() == 0) return NotFoundError(NoSuchNode(only_node));
  if (const auto loaded = cluster::Load(client, pods, kPageTimeout); !loaded)
    return std::unexpected(kube::ErrorOf(loaded.error()));
  return ledger;
}

}  // namespace gpuslice::cli
