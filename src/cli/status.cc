#include "cli/status.h"

#include "cli/cluster_status.h"
#include "cli/note.h"
#include "cli/status_tables.h"
#include "cli/watch.h"

namespace gpuslice::cli {
namespace {

Result<std::set<std::string>> NodesLabelled(kube::Client& client, const std::string& selector) {
  const auto names = kube::ListAs<std::string>(
      client, {.resource = "nodes", .label_selector = selector, .page_size = 500}, kPageTimeout,
      [](const Json& node) { return TextAt(node, "metadata", "name"); });
  if (!names) return std::unexpected(kube::ErrorOf(names.error()));
  if (names->empty()) {
    return NotFoundError("no node has the labels " + selector,
                         "kubectl get nodes --show-labels lists them; to select pods, use explain -l");
  }
  return std::set(names->begin(), names->end());
}

Result<Printout> StatusNow(const ClusterChoice& choice, const StatusOptions& options,
                           const Connection& connection) {
  diagnose::Reader reader(*connection.client);
  const Result<diagnose::ClusterState> cluster = diagnose::ReadClusterState(reader, connection.home);
  if (!cluster) return std::unexpected(cluster.error());
  if (!cluster->knows_nodes && !cluster->knows_some_pods) return ForbiddenError(Join(reader.Gaps(), "; "));
  std::string node = Lowercase(options.node);
  for (const std::string_view kind : {"node/", "nodes/", "no/"}) {
    if (node.starts_with(kind)) node.erase(0, kind.size());
  }
  if (!node.empty() && cluster->knows_nodes && !cluster->nodes.contains(node))
    return NotFoundError(NoSuchNode(node));
  report::Selection selection{.ns = choice.all_namespaces ? "" : choice.ns,
                              .keeps_other_nodes = true,
                              .node = node,
                              .is_exact = !node.empty()};
  if (!options.selector.empty()) {
    auto labelled = NodesLabelled(*connection.client, options.selector);
    if (!labelled) return std::unexpected(labelled.error());
    selection.among = std::move(*labelled);
  }

  report::Status status = report::StatusOf(cluster->ledger, WaitersIn(*cluster), selection);
  status.knows_all_pods = cluster->knows_all_pods;
  if (!cluster->knows_some_pods) status.booked_by_namespace.reset();
  status.notes = reader.Gaps();
  const Detail detail = options.output.IsWide() || options.output.IsDocument() || !node.empty()
                            ? Detail::kPods
                            : DetailFor(status);
  if (detail != Detail::kModels)
    status = WithUse(*cluster, *connection.client, std::move(status), std::chrono::seconds(3));
  if (options.output.IsDocument()) return Printout{.text = options.output.Text(report::ToJson(status))};
  const std::vector<report::Consumer> pods = cluster->knows_nodes
                                                 ? std::vector<report::Consumer>()
                                                 : report::PodsIn(status, cluster->ledger, selection.ns);
  return Printout{.text = (cluster->knows_nodes ? CardTables(status, detail) : "") +
                          (pods.empty() ? "" : PodTable(pods)) + QuotaLines(status) +
                          WaitingTable(status, options.output.IsWide()),
                  .notes = status.notes};
}

}  // namespace

void AddStatusFlags(Flags& flags, StatusOptions& options) {
  flags.Text("node", options.node, "Show this node alone, with a line for each pod.");
  flags.Text("-l,--selector", options.selector, "Show only the nodes with these labels, such as zone=a.");
  AddWatchFlag(flags, options.watches);
  AddOutputFlag(flags, options.output);
}

std::vector<report::Waiter> WaitersIn(const diagnose::ClusterState& cluster) {
  std::vector<report::Waiter> waiters;
  diagnose::ForEachWaiting(
      cluster, [&](const diagnose::PendingPod& pending, const diagnose::Explanation& explanation) {
        waiters.push_back({.ns = pending.pod.ns,
                           .name = pending.pod.name,
                           .reason = explanation.cause.reason,
                           .advice = explanation.cause.advice,
                           .kept = report::RoomKeptFor(pending.pod)});
      });
  return waiters;
}

int RunStatus(const ClusterChoice& choice, const StatusOptions& options) {
  const Result<Connection> connection = Connect(choice);
  if (!connection) return Fail("status", connection.error().Text());
  return PrintAnswers("status", options.output, options.watches,
                      [&] { return StatusNow(choice, options, *connection); });
}

}  // namespace gpuslice::cli
