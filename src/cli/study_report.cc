#include "cli/study_report.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"
#include "cli/columns.h"

namespace gpuslice::cli {
namespace {

using simulate::Figures;
using simulate::Finding;
using simulate::Protocol;
using simulate::Study;

void AddFigures(const Figures& figures, const Study& study, JsonObject& json) {
  const auto rounded = [](double percent) { return std::round(1000 * percent) / 1000; };
  json["pods"] = std::llround(figures.offered);
  json["placed"] = std::llround(figures.placed);
  json["evicted"] = std::llround(figures.evicted);
  if (study.plan.defragments) json["moved"] = std::llround(figures.moved);
  json["demandPercent"] = rounded(figures.demand_percent);
  json["allocatedPercent"] = rounded(figures.allocated_percent);
  json["peakAllocatedPercent"] = rounded(figures.peak_percent);
  json["meanAllocatedPercent"] = rounded(figures.mean_percent);
  json["allocatedPercentAtFullDemand"] = rounded(figures.at_full_demand_percent);
}

double PriceOf(const simulate::Fleet::Entry& entry) {
  return std::round(1e6 * entry.price.value_or(0) * static_cast<double>(entry.count)) / 1e6;
}

// Its count, cards and price are of all the nodes.
struct FleetTotals {
  std::size_t nodes = 0;
  std::size_t cards = 0;
  double price = 0;
  bool has_prices = true;
};

FleetTotals TotalsOf(const simulate::Fleet& fleet) {
  FleetTotals totals;
  for (const simulate::Fleet::Entry& entry : fleet.entries) {
    totals.nodes += entry.count;
    totals.cards += entry.count * entry.cards;
    totals.price = std::round(1e6 * (totals.price + PriceOf(entry))) / 1e6;
    totals.has_prices = entry.price.has_value();
  }
  return totals;
}

JsonObject FleetJson(const simulate::Fleet& fleet) {
  JsonArray types;
  for (const simulate::Fleet::Entry& entry : fleet.entries) {
    types.emplace_back(JsonObject{{"type", entry.type},
                                  {"nodes", entry.count},
                                  {"gpus", entry.count * entry.cards},
                                  {"price", entry.price ? Json(PriceOf(entry)) : Json()}});
  }
  const FleetTotals totals = TotalsOf(fleet);
  return {{"types", std::move(types)},
          {"nodes", totals.nodes},
          {"gpus", totals.cards},
          {"price", totals.has_prices ? Json(totals.price) : Json()},
          {"proven", fleet.is_proven}};
}

std::string FleetTable(const simulate::Fleet& fleet) {
  if (fleet.entries.empty()) return "No node needs to be added.\n\n";
  const FleetTotals totals = TotalsOf(fleet);
  const auto cell = [&](double price) { return totals.has_prices ? fmt::format("{:.2f}", price) : "-"; };
  std::vector<Row> rows = {{"TYPE", "NODES", "GPUS", "PRICE"}};
  for (const simulate::Fleet::Entry& entry : fleet.entries) {
    rows.push_back({entry.type, std::to_string(entry.count), std::to_string(entry.count * entry.cards),
                    cell(PriceOf(entry))});
  }
  rows.push_back({"Total", std::to_string(totals.nodes), std::to_string(totals.cards), cell(totals.price)});
  return fmt::format("This is the {} fleet {}.\n\n{}\n",
                     fleet.goal == simulate::Goal::kPrice ? "cheapest" : "smallest",
                     fleet.is_proven ? "that runs the pods"
                                     : "that was found to run the pods; a slightly better one may exist",
                     Columns(rows));
}

JsonObject PlaceJson(const simulate::Run::Placed& placed, JsonObject json) {
  json.insert({{"pod", placed.pod},
               {"node", placed.node},
               {"cards", JsonArray(placed.cards.begin(), placed.cards.end())}});
  return json;
}

JsonObject FindingJson(const Study& study, const Finding& finding) {
  JsonArray runs;
  for (const Figures& figures : finding.runs) {
    JsonObject run;
    run["seed"] = study.plan.first_seed + runs.size();
    AddFigures(figures, study, run);
    runs.emplace_back(std::move(run));
  }
  const simulate::Run& first = finding.first_run;
  JsonArray placements;
  for (const simulate::Run::Placed& placed : first.placed) placements.emplace_back(PlaceJson(placed, {}));
  JsonObject json = {{"policy", finding.policy}, {"nodes", study.nodes}, {"gpus", study.cards}};
  AddFigures(simulate::MeanOf(finding.runs), study, json);
  json["runs"] = std::move(runs);
  json["unplaced"] = JsonArray(first.refused.begin(), first.refused.end());
  json["evictedPods"] = JsonArray(first.evicted.begin(), first.evicted.end());
  json["firstRefusal"] = first.first_refusal;
  json["placements"] = std::move(placements);
  if (study.fleet) json["fleet"] = FleetJson(*study.fleet);
  if (!study.plan.defragments) return json;
  JsonArray& moves = json["moves"].emplace_array();
  for (const auto& [waiting, to] : first.moves) moves.emplace_back(PlaceJson(to, {{"for", waiting}}));
  return json;
}

}  // namespace

std::string StudyTable(const Study& study, bool with_departures) {
  std::vector<std::pair<const char*, double Figures::*>> percentages = {
      {"GPU ALLOCATED", &Figures::allocated_percent}};
  if (study.plan.protocol == Protocol::kShuffled) {
    percentages.emplace_back("AT 100% DEMAND", &Figures::at_full_demand_percent);
  }
  if (with_departures || study.plan.protocol == Protocol::kChurn) {
    percentages.append_range(
        std::array{std::pair("MEAN", &Figures::mean_percent), std::pair("PEAK", &Figures::peak_percent)});
  }
  std::vector<Row> rows = {{"POLICY", "PLACED", "NOT PLACED"}};
  if (study.may_evict) rows.front().emplace_back("EVICTED");
  if (study.plan.defragments) rows.front().emplace_back("MOVED");
  for (const auto& [title, figure] : percentages) rows.front().emplace_back(title);
  for (const Finding& finding : study.findings) {
    const Figures mean = simulate::MeanOf(finding.runs);
    Row& row = rows.emplace_back(Row{finding.policy, fmt::format("{:.0f}", mean.placed),
                                     fmt::format("{:.0f}", mean.offered - mean.placed)});
    if (study.may_evict) row.push_back(fmt::format("{:.0f}", mean.evicted));
    if (study.plan.defragments) row.push_back(fmt::format("{:.0f}", mean.moved));
    for (const auto& [title, figure] : percentages) row.push_back(fmt::format("{:.2f}%", mean.*figure));
  }
  const Finding& first = study.findings.front();
  const Figures mean = simulate::MeanOf(first.runs);
  std::string text = study.fleet.transform(FleetTable).value_or("");
  text += fmt::format("Nodes: {}. GPUs: {}. Pods: {:.0f}, which bring the demand to {:.1f}%.{}\n\n",
                      study.nodes, study.cards, mean.offered, mean.demand_percent,
                      study.plan.runs > 1 ? fmt::format(" Means of {} runs.", study.plan.runs) : "");
  text += Columns(rows);
  if (first.first_run.refused.empty()) return text;
  return text + fmt::format("\nThe first pod that {} could not place is {}. {}\n", first.policy,
                            Printable(first.first_run.refused.front()),
                            Printable(first.first_run.first_refusal));
}

std::string StudyJson(const Study& study) {
  JsonArray results;
  for (const Finding& finding : study.findings) results.emplace_back(FindingJson(study, finding));
  if (results.size() == 1) return ToPrintableText(results.front()) + "\n";
  JsonObject all;
  all["results"] = std::move(results);
  return ToPrintableText(std::move(all)) + "\n";
}

}  // namespace gpuslice::cli
