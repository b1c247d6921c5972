#include "cli/study_report.h"

#include <format>

#include "base/text.h"
#include "cli/columns.h"

namespace gpuslice::cli {
namespace {

using simulate::Figures;
using simulate::Finding;
using simulate::Protocol;
using simulate::Study;

// Boost.JSON would write 96.5 as 9.65E1.
std::string FigureMembers(const Figures& figures) {
  return std::format(
      R"("pods":{},"placed":{},"demandPercent":{:.3f},"allocatedPercent":{:.3f},"peakAllocatedPercent":{:.3f},)"
      R"("meanAllocatedPercent":{:.3f},"allocatedPercentAtFullDemand":{:.3f})",
      std::llround(figures.offered), std::llround(figures.placed), figures.demand_percent,
      figures.allocated_percent, figures.peak_percent, figures.mean_percent, figures.at_full_demand_percent);
}

std::string FindingJson(const Study& study, const Finding& finding) {
  std::vector<std::string> runs;
  runs.reserve(finding.runs.size());
  for (const Figures& figures : finding.runs) {
    runs.push_back(
        std::format(R"({{"seed":{},{}}})", study.plan.first_seed + runs.size(), FigureMembers(figures)));
  }
  std::vector<std::string> placements;
  placements.reserve(finding.first_run.placed.size());
  for (const auto& [pod, node, cards] : finding.first_run.placed) {
    placements.push_back(
        ToText(JsonObject{{"pod", pod}, {"node", node}, {"cards", JsonArray(cards.begin(), cards.end())}}));
  }
  const simulate::Run& run = finding.first_run;
  return std::format(
      R"({{"policy":"{}","nodes":{},"gpus":{},{},"runs":[{}],"unplaced":{},"firstRefusal":{},"placements":[{}]}})",
      finding.policy, study.nodes, study.cards, FigureMembers(simulate::MeanOf(finding.runs)),
      Join(runs, ","), ToText(JsonArray(run.refused.begin(), run.refused.end())),
      ToText(Json(run.first_refusal)), Join(placements, ","));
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
  for (const auto& [title, figure] : percentages) rows.front().emplace_back(title);
  for (const Finding& finding : study.findings) {
    const Figures mean = simulate::MeanOf(finding.runs);
    Row& row = rows.emplace_back(Row{finding.policy, std::format("{:.0f}", mean.placed),
                                     std::format("{:.0f}", mean.offered - mean.placed)});
    for (const auto& [title, figure] : percentages) row.push_back(std::format("{:.2f}%", mean.*figure));
  }
  const Finding& first = study.findings.front();
  const Figures mean = simulate::MeanOf(first.runs);
  std::string text =
      std::format("Nodes: {}. GPUs: {}. Pods: {:.0f}, which bring the demand to {:.1f}%.{}\n\n", study.nodes,
                  study.cards, mean.offered, mean.demand_percent,
                  study.plan.runs > 1 ? std::format(" Means of {} runs.", study.plan.runs) : "");
  text += Columns(rows);
  if (first.first_run.refused.empty()) return text;
  return text + std::format("\nThe first pod that {} could not place is {}. {}\n", first.policy,
                            Printable(first.first_run.refused.front()),
                            Printable(first.first_run.first_refusal));
}

std::string StudyJson(const Study& study) {
  std::vector<std::string> results;
  results.reserve(study.findings.size());
  for (const Finding& finding : study.findings) results.push_back(FindingJson(study, finding));
  return (results.size() == 1 ? results.front() : R"({"results":[)" + Join(results, ",") + "]}") + "\n";
}

}  // namespace gpuslice::cli
