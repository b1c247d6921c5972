#include "cli/live_workload.h"

#include "cluster/ledger_sources.h"
#include "simulate/manifests.h"

namespace gpuslice::cli {
namespace {

// In the order in which they were created.
void AddJobsOf(const Ledger& ledger, bool with_running, simulate::Workload& workload) {
  std::vector<const Pod*> pods = ledger.Waiting();
  for (const Node* node : with_running ? ledger.Nodes() : std::vector<const Node*>())
    pods.append_range(ledger.PodsOn(node->name));
  std::ranges::sort(pods, {}, [](const Pod* it) { return std::tie(it->created, it->ns, it->name); });
  for (const Pod* pod : pods) {
    if (AsksForGpu(*pod) && !pod->is_ending && pod->owner != Controller::kDaemonSet)
      workload.jobs.push_back(simulate::JobLike(*pod));
  }
}

}  // namespace

Result<simulate::Workload> ReadLiveWorkload(const ClusterChoice& choice, bool with_nodes, bool with_pods) {
  const auto connection = Connect(choice);
  if (!connection) return std::unexpected(connection.error());
  Ledger ledger;
  const cluster::WithLedger with_ledger = cluster::Unguarded(ledger);
  std::map<std::string, simulate::Machine> machines;
  const auto keep = [&](const Json& object, const Node& node) {
    machines[node.name] = simulate::ReadMachine(object);
  };
  for (const cluster::LedgerSource& source :
       {cluster::NodeSource(with_ledger, keep), cluster::PodSource(with_ledger)}) {
    const auto loaded = cluster::Load(*connection->client, source, kPageTimeout);
    if (!loaded) return std::unexpected(kube::ErrorOf(loaded.error()));
  }
  if (const auto loaded = cluster::LoadClaimsIfNamed(*connection->client, ledger, kPageTimeout); !loaded)
    return std::unexpected(kube::ErrorOf(loaded.error()));
  simulate::Workload workload;
  if (const auto loaded =
          cluster::Load(*connection->client, cluster::WithdrawalSource(with_ledger), kPageTimeout);
      !loaded) {
    workload.notes.push_back("cards that an unhealthy-gpu ConfigMap closes are taken to be open: " +
                             kube::Describe(loaded.error()));
  }
  // A user who may not list these is told of each class that a manifest names.
  std::ignore = kube::List(
      *connection->client, {.resource = "priorityclasses", .group = "scheduling.k8s.io/v1"}, kPageTimeout,
      [] {}, [&](const Json& object) { simulate::AddPriorityClass(object, workload); });
  if (with_pods) AddJobsOf(ledger, /*with_running=*/!with_nodes, workload);
  for (const Node* node : with_nodes ? ledger.Nodes() : std::vector<const Node*>()) {
    workload.machines.emplace_back(std::move(machines.at(node->name))).node = *node;
    for (const Pod* pod : ledger.PodsOn(node->name)) workload.running.push_back(*pod);
  }
  return workload;
}

}  // namespace gpuslice::cli
