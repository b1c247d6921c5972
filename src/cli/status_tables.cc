#include "cli/status_tables.h"

#include <fmt/format.h>

#include <cmath>
#include <ranges>

#include "base/text.h"
#include "cli/columns.h"
#include "cli/output.h"

namespace gpuslice::cli {
namespace {

using report::CardView;
using report::NodeView;
using report::Status;

constexpr std::size_t kMostCardLines = 64;
constexpr std::size_t kMostListed = 10;

std::string Gibibytes(Bytes size) {
  const double exact = static_cast<double>(size.count()) / static_cast<double>(GiB(1).count());
  return fmt::format("{}", std::max(std::round(exact * 10), size > Bytes() ? 1.0 : 0.0) / 10);
}

// It is empty only with nothing booked, and full only with nothing free. Where some pods are unseen, so is
// the rest of the bar.
std::string Bar(const Status& status, Bytes booked, Bytes size) {
  constexpr std::int64_t kWidth = 16;
  const double part =
      static_cast<double>(booked.count()) / static_cast<double>(std::max<std::int64_t>(size.count(), 1));
  const auto filled = static_cast<std::size_t>(
      booked >= size
          ? kWidth
          : std::clamp<std::int64_t>(std::llround(part * kWidth), booked > Bytes() ? 1 : 0, kWidth - 1));
  std::string figure = Gibibytes(booked);
  if (!status.knows_all_pods) figure = booked > Bytes() ? ">=" + figure : "?";
  return fmt::format("[{}{}] {}/{} GiB", std::string(filled, '#'),
                     std::string(kWidth - filled, status.knows_all_pods ? '.' : '?'), figure,
                     Gibibytes(size));
}

std::string SliceName(const report::PodSlice& slice) {
  const std::string remark = slice.card_is_known ? Join(slice.instances, ", ") : "card unknown";
  return fmt::format("{}/{}{}", slice.ns, slice.name, remark.empty() ? "" : " (" + remark + ")");
}

std::string ModelCell(const Card& card) {
  return report::ModelOf(card) + (card.mig.kind == Mig::Kind::kOnDemand ? " (MIG on demand)" : "");
}

// The first row is the heading.
std::string PaintedColumns(const std::vector<Row>& rows, const std::vector<Colour>& colours = {}) {
  const std::string plain = Columns(rows);
  std::string text;
  std::size_t row = 0;
  for (const auto piece : std::views::split(std::string_view(plain).substr(0, plain.size() - 1), '\n')) {
    std::string_view line(piece);
    line = line.substr(0, line.find_last_not_of(' ') + 1);
    const Colour colour = row < colours.size() ? colours[row] : Colour::kNone;
    text += Paint(row++ == 0 ? Colour::kBold : colour, line) + '\n';
  }
  return text;
}

std::string CardLines(const Status& status, Detail detail) {
  std::vector<Row> rows = {{"NODE", "CARD", "MODEL", "HEALTH", "BOOKED", "USED"}};
  rows.front().append_range(detail == Detail::kPods
                                ? Row{"COMPUTE", "BUSY", "GPU TIME", "IDLE", "UUID OR POD"}
                                : Row{"BUSY", "PODS"});
  std::vector<Colour> colours = {Colour::kBold};
  for (const NodeView& node : status.nodes) {
    for (const CardView& view : node.cards) {
      const Card& card = view.card;
      rows.push_back({node.name, report::NumberOf(card), ModelCell(card), ToString(view.state),
                      Bar(status, view.booked.memory, card.size), UsedCell(view.used)});
      colours.resize(rows.size(), Colour::kNone);
      if (view.state != report::CardState::kHealthy) colours.back() = Colour::kRed;
      const std::string busy = view.busy_ratio ? fmt::format("{}%", Percent(*view.busy_ratio)) : "-";
      if (detail == Detail::kCards) {
        std::vector<std::string> pods;
        pods.reserve(view.slices.size());
        for (const report::PodSlice& slice : view.slices) pods.push_back(SliceName(slice));
        rows.back().append_range(Row{busy, FirstFew(pods, 3)});
        continue;
      }
      rows.back().append_range(
          Row{fmt::format("{}{}%", status.knows_all_pods ? "" : ">=", view.booked.compute), busy, "", "",
              card.id});
      for (const report::PodSlice& slice : view.slices) {
        rows.push_back({"", "", "", "", std::string(19, ' ') + ToString(slice.booked.memory),
                        UsedCell(slice.used), fmt::format("{}%", slice.booked.compute)});
        rows.back().append_range(GpuTimeCells(slice.time));
        rows.back().push_back(SliceName(slice));
      }
    }
  }
  return rows.size() == 1 ? "" : PaintedColumns(rows, colours) + '\n';
}

// As nvidia-smi topo -m shows them. None if no link is known.
std::vector<Row> LinkRows(const NodeView& node) {
  std::vector<const CardView*> linked;
  for (const CardView& view : node.cards) {
    if (!view.links.empty()) linked.push_back(&view);
  }
  if (linked.empty()) return {};
  std::vector<Row> rows = {{"CARD", "NUMA"}};
  for (const CardView* view : linked) {
    const Card& card = view->card;
    rows.front().push_back(IndexOf(card));
    Row row = {IndexOf(card), card.numa_node >= 0 ? std::to_string(card.numa_node) : "-"};
    for (const CardView* other : linked) {
      const auto link = view->links.find(other->card.index);
      row.push_back(link != view->links.end() ? ToString(link->second) : "-");
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

// Nodes that are linked alike share a table.
std::string LinkTables(const Status& status) {
  std::map<std::vector<Row>, std::vector<std::string>> nodes_by_table;
  for (const NodeView& node : status.nodes) {
    if (std::vector<Row> rows = LinkRows(node); !rows.empty())
      nodes_by_table[std::move(rows)].push_back(node.name);
  }
  std::string text;
  for (const auto& [rows, names] : nodes_by_table)
    text += fmt::format("Links on {}:\n{}\n", Printable(FirstFew(names, 5)), PaintedColumns(rows));
  return text;
}

std::string ModelLines(const Status& status) {
  std::vector<Row> rows = {{"MODEL", "CARDS", "UNAVAILABLE", "BOOKED", "SCATTERED", "LARGEST FIT"}};
  for (const auto& [model, totals] : status.capacity.by_model) {
    Row& row = rows.emplace_back(Row{model, std::to_string(totals.cards), std::to_string(totals.closed),
                                     Bar(status, totals.booked, totals.size), "?", "?"});
    if (!status.knows_all_pods) continue;
    row[4] = Gibibytes(totals.scattered) + " GiB";
    row[5] = totals.largest_fit_node.empty()
                 ? "none"
                 : ToString(totals.largest_fit) + " on " + totals.largest_fit_node;
  }
  return PaintedColumns(rows) + "\nFor single cards, name a node or add -o wide.\n";
}

// Nodes that have one trouble share a line.
std::string Troubles(const Status& status, Detail detail) {
  std::map<std::string, std::vector<std::string>> nodes_by_trouble;
  for (const NodeView& node : status.nodes) {
    if (!node.problem.empty()) nodes_by_trouble[node.problem].push_back(node.name);
    for (const Card& card : node.left_out) {
      nodes_by_trouble[fmt::format("it is not offered, because {}; {}", card.fault, card.remedy)].push_back(
          fmt::format("{} card {}", node.name, card.index));
    }
    for (const CardView& view : node.cards) {
      const std::string card = fmt::format("{} card {}", node.name, report::NumberOf(view.card));
      std::vector<std::string> remarks = report::RemarksOn(view.card);
      if (!view.card.healthy && !view.card.remedy.empty()) remarks.front() += "; " + view.card.remedy;
      const bool has_remark =
          !view.card.fault.empty() || view.card.foreign > Bytes() || !view.card.cordon_reason.empty();
      if (has_remark) nodes_by_trouble[Join(remarks, "; ")].push_back(card);
      if (!has_remark && detail == Detail::kModels && node.problem.empty() &&
          view.state != report::CardState::kHealthy)
        nodes_by_trouble[ToString(view.state)].push_back(card);
    }
  }
  std::string text;
  for (const auto& [trouble, names] : nodes_by_trouble | std::views::take(kMostListed))
    text += Paint(Colour::kRed, fmt::format("{}: {}", FirstFew(names, 5), trouble)) + '\n';
  if (nodes_by_trouble.size() > kMostListed)
    text += "kubectl gpuslice doctor -o wide lists the other troubles.\n";
  return text;
}

std::string Summary(const Status& status) {
  const report::Capacity& capacity = status.capacity;
  const report::Totals& all = capacity.all;
  if (all.cards == 0) return "No shared GPUs were found; kubectl gpuslice doctor says why.\n";
  if (!status.knows_all_pods) {
    return fmt::format(
        "{} on {}, with {} GiB in all. What is booked, and what would fit, is not known: you may not list "
        "all pods.\n",
        Counted(all.cards, "card"), Counted(capacity.nodes, "node"), Gibibytes(all.size));
  }
  std::string text = fmt::format("{} on {}: {} of {} GiB booked, {} GiB free.\n", Counted(all.cards, "card"),
                                 Counted(capacity.nodes, "node"), Gibibytes(all.booked), Gibibytes(all.size),
                                 Gibibytes(all.free));
  if (status.booked_by_namespace) {
    text +=
        fmt::format("This namespace has booked {} GiB of that.\n", Gibibytes(*status.booked_by_namespace));
  }
  text += all.largest_fit_node.empty()
              ? "No request would fit now.\n"
              : fmt::format("The largest request that would fit is {}, on {}.\n", ToString(all.largest_fit),
                            Printable(all.largest_fit_node));
  if (all.scattered == Bytes()) return text + "No free memory is too scattered to use.\n";
  const std::string yardstick = capacity.yardstick < GiB(1)
                                    ? fmt::format("{:.2g}", static_cast<double>(capacity.yardstick.count()) /
                                                                static_cast<double>(GiB(1).count()))
                                    : Gibibytes(capacity.yardstick);
  return text +
         fmt::format("{} GiB are too scattered to use: in pieces under {} GiB, the {}.\n",
                     Gibibytes(all.scattered), yardstick,
                     capacity.yardstick_waits ? "smallest request that waits for room" : "median request");
}

}  // namespace

std::string UsedCell(const std::optional<Bytes>& used) { return used ? Gibibytes(*used) + " GiB" : "-"; }

std::string QuotaText(const report::Team& team) {
  return Join({std::from_range, team.quotas | std::views::transform([](const Allowance::Entry& it) {
                                  return report::Describe(it);
                                })},
              "; ");
}

std::string QuotaLines(const Status& status) {
  std::string text;
  std::size_t count = 0;
  for (const report::Team& team : status.teams) {
    if (team.quotas.empty() || ++count > kMostListed) continue;
    text += Printable(fmt::format("Namespace {} has {}{}.", team.ns, team.is_exact ? "" : "at least ",
                                  QuotaText(team))) +
            '\n';
  }
  return count > kMostListed ? text + "kubectl gpuslice top namespaces lists the other quotas.\n" : text;
}

std::vector<std::string> GpuTimeCells(const std::optional<GpuTime>& time) {
  if (!time) return {"-", "-", "-"};
  return {fmt::format("{}%", Percent(time->busy_ratio)), ShortDuration(std::llround(time->busy_seconds)),
          ShortDuration(time->idle_seconds)};
}

Detail DetailFor(const Status& status) {
  return status.capacity.all.cards <= kMostCardLines ? Detail::kCards : Detail::kModels;
}

std::string CardTables(const Status& status, Detail detail) {
  return (detail == Detail::kModels ? ModelLines(status) : CardLines(status, detail)) +
         (detail == Detail::kPods ? LinkTables(status) : "") + Troubles(status, detail) + Summary(status);
}

std::string WaitingTable(const Status& status, bool is_wide) {
  if (status.waiters.empty())
    return status.knows_all_pods ? "No GPU pod is waiting.\n" : "No GPU pod that you may list is waiting.\n";
  const std::size_t shown = is_wide ? status.waiters.size() : std::min(status.waiters.size(), kMostListed);
  std::vector<Row> rows = {{"WAITING", "REASON", "WHY"}};
  std::map<std::string, std::size_t> others;
  for (const report::Waiter& waiter : status.waiters) {
    if (rows.size() > shown) {
      ++others[ToString(waiter.reason)];
    } else {
      rows.push_back({waiter.ns + "/" + waiter.name, ToString(waiter.reason),
                      is_wide ? waiter.advice.Text() : Shorten(waiter.advice.cause, 160)});
    }
  }
  for (const auto& [reason, count] : others)
    rows.push_back({fmt::format("and {} more", count), reason, "-o wide lists them"});
  std::string kept;
  const auto keeps = [](const report::Waiter& waiter) { return !waiter.kept.empty(); };
  for (const report::Waiter& waiter :
       status.waiters | std::views::filter(keeps) | std::views::take(kMostListed))
    kept += Printable(fmt::format("{}/{}: {}.", waiter.ns, waiter.name, waiter.kept)) + '\n';
  return '\n' + PaintedColumns(rows) + kept;
}

Row FigureTitles() { return {"SHARE", "USED", "PEAK", "WASTE", "BUSY", "GPU TIME", "IDLE"}; }

Row FigureCells(const report::Consumer& it) {
  Row cells = {(it.is_exact ? "" : ">=") + ToString(it.booked), UsedCell(it.used), UsedCell(it.peak),
               UsedCell(it.waste)};
  cells.append_range(GpuTimeCells(it.time));
  return cells;
}

std::string PodTable(const std::vector<report::Consumer>& pods) {
  std::vector<Row> rows = {{"POD", "NODE"}};
  rows.front().append_range(FigureTitles());
  rows.front().emplace_back("SUGGESTED");
  for (const report::Consumer& it : pods) {
    Row& row = rows.emplace_back(Row{it.ns + "/" + it.name, it.node});
    row.append_range(FigureCells(it));
    row.push_back(it.suggested ? ToString(*it.suggested) : "-");
  }
  return Columns(rows);
}

}  // namespace gpuslice::cli
