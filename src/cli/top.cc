#include "cli/top.h"

#include <fmt/format.h>

#include "cli/cluster_status.h"
#include "cli/columns.h"
#include "cli/note.h"
#include "cli/status_tables.h"
#include "cli/watch.h"

namespace gpuslice::cli {
namespace {

using report::Consumer;

const report::Team& TeamOf(const report::Status& status, const Consumer& it) {
  return *std::ranges::lower_bound(status.teams, it.ns, {}, &report::Team::ns);
}

std::string NamespaceTable(const report::Status& status, const std::vector<Consumer>& namespaces) {
  std::vector<Row> rows = {{"NAMESPACE", "PODS", "WAITING"}};
  rows.front().append_range(FigureTitles());
  rows.front().emplace_back("QUOTA");
  for (const Consumer& it : namespaces) {
    const report::Team& team = TeamOf(status, it);
    Row& row = rows.emplace_back(Row{it.ns, std::to_string(team.pods), std::to_string(team.waiting)});
    row.append_range(FigureCells(it));
    row.push_back(team.quotas.empty() ? "-" : QuotaText(team));
  }
  return Columns(rows);
}

Json TopJson(const report::Status& status, const std::vector<Consumer>& all) {
  JsonArray items;
  for (const Consumer& it : all) {
    JsonObject& item = items.emplace_back(ToJson(it)).as_object();
    if (it.name.empty())
      std::ranges::for_each(ToJson(TeamOf(status, it)), [&](const auto& member) { item.insert(member); });
  }
  return {{"items", std::move(items)}, {"notes", JsonArray(status.notes.begin(), status.notes.end())}};
}

Result<Printout> TopNow(const ClusterChoice& choice, const TopOptions& options,
                        const Connection& connection) {
  diagnose::Reader reader(*connection.client);
  const Result<diagnose::ClusterState> cluster = diagnose::ReadClusterState(reader, connection.home);
  if (!cluster) return std::unexpected(cluster.error());
  if (!cluster->knows_some_pods) return ForbiddenError(Join(reader.Gaps(), "; "));
  const bool lists_pods = options.kind.starts_with("po");
  const std::string usual = lists_pods ? connection.home : choice.ns;
  const std::string ns = choice.all_namespaces ? "" : usual;
  report::Status status = report::StatusOf(cluster->ledger, {}, {.ns = ns});
  // That other namespaces' pods are not counted is no gap in one namespace's own figures.
  if (cluster->knows_all_pods || !cluster->knows_nodes || ns.empty()) status.notes = reader.Gaps();
  status = WithUse(*cluster, *connection.client, std::move(status), std::chrono::seconds(20));
  std::vector<Consumer> all = report::PodsIn(status, cluster->ledger, ns);
  if (!lists_pods) all = report::NamespacesIn(status, all);
  report::SortBy(options.sort_by, all);
  if (options.output.IsDocument()) return Printout{.text = options.output.Text(TopJson(status, all))};
  if (!lists_pods) return Printout{.text = NamespaceTable(status, all), .notes = status.notes};
  const std::string none =
      ns.empty()
          ? "No GPU pod has a node.\n"
          : fmt::format("No GPU pod of namespace {} has a node; -A lists all namespaces.\n", Printable(ns));
  return Printout{.text = (all.empty() ? none : PodTable(all)) + QuotaLines(status), .notes = status.notes};
}

}  // namespace

void AddTopFlags(Flags& flags, TopOptions& options) {
  flags.Choice("kind", options.kind, {"pods", "pod", "po", "namespaces", "namespace", "ns"}, "What to list.");
  flags.Choice("--sort-by", options.sort_by, {report::kSortKeys.begin(), report::kSortKeys.end()},
               "The largest comes first. waste is the share less the peak.");
  AddWatchFlag(flags, options.watches);
  AddOutputFlag(flags, options.output);
}

int RunTop(const ClusterChoice& choice, const TopOptions& options) {
  const Result<Connection> connection = Connect(choice);
  if (!connection) return Fail("top", connection.error().Text());
  return PrintAnswers("top", options.output, options.watches,
                      [&] { return TopNow(choice, options, *connection); });
}

}  // namespace gpuslice::cli
