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

void AddFigures(const Figures& figures, JsonObject& json) {
  const auto rounded = [](double percent) { return std::round(1000 * percent) / 1000; };
  json["pods"] = std::llround(figures.offered);
  json["placed"] = std::llround(figures.placed);
  json["evicted"] = std::llround(figures.evicted);
  json["demandPercent"] = rounded(figures.demand_percent);
  json["allocatedPercent"] = rounded(figures.allocated_percent);
  json["peakAllocatedPercent"] = rounded(figures.peak_percent);
  json["meanAllocatedPercent"] = rounded(figures.mean_percent);
  json["allocatedPercentAtFullDemand"] = rounded(figures.at_full_demand_percent);
}

JsonObject FindingJson(const Study& study, const Finding& finding) {
  JsonArray runs;
  for (const Figures& figures : finding.runs) {
    JsonObject run;
    run["seed"] = study.plan.first_seed + runs.size();
    AddFigures(figures, run);
    runs.emplace_back(std::move(run));
  }
  const simulate::Run& first = finding.first_run;
  JsonArray placements;
  for (const auto& [pod, node, cards] : first.placed) {
    placements.emplace_back(
        JsonObject{{"pod", pod}, {"node", node}, {"cards", JsonArray(cards.begin(), cards.end())}});
  }
  JsonObject json = {{"policy", finding.policy}, {"nodes", study.nodes}, {"gpus", study.cards}};
  AddFigures(simulate::MeanOf(finding.runs), json);
  json["runs"] = std::move(runs);
  json["unplaced"] = JsonArray(first.refused.begin(), first.refused.end());
  json["evictedPods"] = JsonArray(first.evicted.begin(), first.evicted.end());
  json["firstRefusal"] = first.first_refusal;
  json["placements"] = std::move(placements);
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
  if (study.has_quotas) rows.front().emplace_back("EVICTED");
  for (const auto& [title, figure] : percentages) rows.front().emplace_back(title);
  for (const Finding& finding : study.findings) {
    const Figures mean = simulate::MeanOf(finding.runs);
    Row& row = rows.emplace_back(Row{finding.policy, fmt::format("{:.0f}", mean.placed),
                                     fmt::format("{:.0f}", mean.offered - mean.placed)});
    if (study.has_quotas) row.push_back(fmt::format("{:.0f}", mean.evicted));
    for (const auto& [title, figure] : percentages) row.push_back(fmt::format("{:.2f}%", mean.*figure));
  }
  const Finding& first = study.findings.front();
  const Figures mean = simulate::MeanOf(first.runs);
  std::string text =
      fmt::format("Nodes: {}. GPUs: {}. Pods: {:.0f}, which bring the demand to {:.1f}%.{}\n\n", study.nodes,
                  study.cards, mean.offered, mean.demand_percent,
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
