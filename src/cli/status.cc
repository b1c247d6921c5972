#include "cli/status.h"

#include <future>

#include "cli/note.h"
#include "cli/status_tables.h"
#include "diagnose/explain/waiting.h"
#include "report/web/usage_client.h"

namespace gpuslice::cli {
namespace {

report::Status WithUse(const diagnose::ClusterState& cluster, kube::Client& client, report::Status status) {
  const TextMap paths = diagnose::AgentPaths(cluster);
  const auto done = std::make_shared<std::promise<report::Status>>();
  std::future<report::Status> result = done->get_future();
  report::AddUse(
      client, std::move(status), [&](const report::NodeView& node) { return ValueOf(paths, node.name); },
      std::chrono::seconds(3), [done](report::Status with_use) { done->set_value(std::move(with_use)); });
  return result.get();
}

}  // namespace

void AddStatusFlags(Flags& flags, StatusOptions& options) {
  flags.Text("node", options.node, "Show this node alone, with a line for each pod.");
  AddOutputFlag(flags, options.output);
}

std::vector<report::Waiter> WaitersIn(const diagnose::ClusterState& cluster) {
  std::vector<report::Waiter> waiters;
  diagnose::ForEachWaiting(
      cluster, [&](const diagnose::PendingPod& pending, const diagnose::Explanation& explanation) {
        waiters.push_back({.ns = pending.pod.ns,
                           .name = pending.pod.name,
                           .reason = explanation.cause.reason,
                           .advice = explanation.cause.advice});
      });
  return waiters;
}

int RunStatus(const ClusterChoice& choice, const StatusOptions& options) {
  const Result<Connection> connection = Connect(choice);
  if (!connection) return Fail("status", connection.error().Text());
  diagnose::Reader reader(*connection->client);
  const Result<diagnose::ClusterState> cluster = diagnose::ReadClusterState(reader, connection->home);
  if (!cluster) return Fail("status", cluster.error().Text());
  if (!cluster->knows_nodes && !cluster->knows_some_pods) return Fail("status", Join(reader.Gaps(), "; "));
  const std::string node =
      Lowercase(options.node.starts_with("node/") ? options.node.substr(5) : options.node);
  if (!node.empty() && cluster->knows_nodes && !cluster->nodes.contains(node))
    return Fail("status", NoSuchNode(node));

  report::Status status = report::StatusOf(cluster->ledger, WaitersIn(*cluster),
                                           {.ns = choice.all_namespaces ? "" : choice.ns,
                                            .keeps_other_nodes = true,
                                            .node = node,
                                            .is_exact = !node.empty()});
  status.knows_all_pods = cluster->knows_all_pods;
  status.notes = reader.Gaps();
  const Detail detail = options.output.IsWide() || options.output.IsDocument() || !node.empty()
                            ? Detail::kPods
                            : DetailFor(status);
  if (detail != Detail::kModels) status = WithUse(*cluster, *connection->client, std::move(status));
  if (options.output.IsDocument()) {
    options.output.Print(report::ToJson(status));
    return 0;
  }
  if (cluster->knows_nodes) std::cout << CardTables(status, detail);
  std::cout << WaitingTable(status, options.output.IsWide()) << std::flush;
  for (const std::string& note : status.notes) Note(note);
  return 0;
}

}  // namespace gpuslice::cli
