#include "cli/inspect_tables.h"

#include <fmt/format.h>

#include <set>

#include "cli/columns.h"

namespace gpuslice::cli {
namespace {

std::string Fraction(std::int64_t used, std::int64_t total) { return fmt::format("{}/{}", used, total); }

std::string PercentInBrackets(std::int64_t used, std::int64_t total) {
  return fmt::format("({}%)", total > 0 ? used * 100 / total : 0);
}

std::string AddressOf(const InspectedNode& node) { return node.address.empty() ? "unknown" : node.address; }

std::string ClusterTotal(const std::vector<InspectedNode>& nodes) {
  std::int64_t used = 0;
  std::int64_t total = 0;
  for (const InspectedNode& node : nodes) {
    used += node.used;
    total += node.total;
  }
  return Fraction(used, total) + " " + PercentInBrackets(used, total);
}

// gpushare sizes its rules by the row as it was before padding.
std::size_t UnpaddedLength(const Row& row) {
  std::size_t length = 0;
  for (const std::string& cell : row) length += cell.size() + 1;
  return length;
}

std::string Rule(std::size_t length) { return std::string(length, '-') + "\n"; }

std::vector<Row> PodRows(const InspectedNode& node) {
  std::vector<Row> rows;
  for (const InspectedPod& pod : node.pods) {
    Row& row = rows.emplace_back(Row{pod.name, pod.ns});
    for (const std::int64_t used : pod.used) row.push_back(std::to_string(used));
    if (node.pending > 0) row.push_back(std::to_string(pod.pending));
    row.emplace_back();
  }
  return rows;
}

std::string NodeDetails(const InspectedNode& node) {
  Row header = {"NAME", "NAMESPACE"};
  for (const InspectedCard& card : node.cards) header.push_back(fmt::format("GPU{}(Allocated)", card.minor));
  if (node.pending > 0) header.emplace_back("Pending(Allocated)");
  header.emplace_back();
  std::vector<Row> rows = PodRows(node);
  rows.insert(rows.begin(), header);
  rows.push_back(
      {"Allocated :", fmt::format("{} {}", node.used, PercentInBrackets(node.used, node.total)), ""});
  rows.push_back({"Total :", fmt::format("{} ", node.total), ""});
  return "\n" + Columns({{"NAME:", node.name}, {"IPADDRESS:", AddressOf(node)}}) + "\n" + Columns(rows);
}

}  // namespace

std::string SummaryTable(const std::vector<InspectedNode>& nodes) {
  std::set<int> minors;
  for (const InspectedNode& node : nodes) {
    for (const InspectedCard& card : node.cards) minors.insert(card.minor);
  }
  const bool any_pending =
      std::ranges::any_of(nodes, [](const InspectedNode& node) { return node.pending > 0; });

  std::vector<Row> rows = {Row{"NAME", "IPADDRESS"}};
  for (const int minor : minors) rows[0].push_back(fmt::format("GPU{}(Allocated/Total)", minor));
  if (any_pending) rows[0].emplace_back("PENDING(Allocated)");
  rows[0].push_back(
      fmt::format("GPU Memory({})", ToString(nodes.empty() ? MemoryUnit::kGiB : nodes[0].unit)));
  for (const InspectedNode& node : nodes) {
    Row& row = rows.emplace_back(Row{node.name, AddressOf(node)});
    for (const int minor : minors) {
      const auto card = std::ranges::find(node.cards, minor, &InspectedCard::minor);
      row.push_back(card != node.cards.end() ? Fraction(card->used, card->total) : "0/0");
    }
    if (any_pending) row.push_back(node.pending > 0 ? std::to_string(node.pending) : "");
    row.push_back(Fraction(node.used, node.total));
  }
  return Columns(rows) + Rule(20 + (nodes.empty() ? 0 : UnpaddedLength(rows[1]))) +
         "Allocated/Total GPU Memory In Cluster:\n" + Columns({{ClusterTotal(nodes), ""}});
}

std::string DetailTables(const std::vector<InspectedNode>& nodes) {
  std::size_t rule = 10;
  for (const Row& row : nodes.empty() ? std::vector<Row>() : PodRows(nodes[0])) rule += UnpaddedLength(row);
  std::string text;
  for (const InspectedNode& node : nodes) text += NodeDetails(node) + Rule(rule);
  return text + "\n\n" + Columns({{"Allocated/Total GPU Memory In Cluster:", ClusterTotal(nodes), ""}});
}

}  // namespace gpuslice::cli
