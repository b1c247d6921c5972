#include "simulate/study.h"

namespace gpuslice::simulate {
namespace {

Figures FiguresOf(const Run& run, const std::vector<Arrival>& arrivals, Protocol protocol) {
  const double last = arrivals.empty() ? run.start_percent : run.allocated_percent.back();
  Figures figures{.offered = static_cast<double>(arrivals.size()),
                  .placed = static_cast<double>(run.placed.size()),
                  .evicted = static_cast<double>(run.evicted.size()),
                  .moved = static_cast<double>(run.moves.size()),
                  .demand_percent = arrivals.empty() ? run.start_percent : arrivals.back().demand_percent,
                  .allocated_percent = last,
                  .peak_percent = last,
                  .mean_percent = last,
                  .at_full_demand_percent = last};
  double sum = 0;
  double count = 0;
  for (std::size_t i = arrivals.size(); i-- > 0;) {
    const double allocated = run.allocated_percent[i];
    figures.peak_percent = std::max(figures.peak_percent, allocated);
    if (arrivals[i].demand_percent >= 100) figures.at_full_demand_percent = allocated;
    if (protocol == Protocol::kChurn && arrivals[i].demand_percent < kSettledPercent) continue;
    sum += allocated;
    figures.mean_percent = sum / ++count;
  }
  return figures;
}

}  // namespace

Figures MeanOf(const std::vector<Figures>& runs) {
  Figures mean;
  for (const auto figure : {&Figures::offered, &Figures::placed, &Figures::evicted, &Figures::moved,
                            &Figures::demand_percent, &Figures::allocated_percent, &Figures::peak_percent,
                            &Figures::mean_percent, &Figures::at_full_demand_percent}) {
    for (const Figures& run : runs) mean.*figure += run.*figure;
    mean.*figure /= static_cast<double>(runs.size());
  }
  return mean;
}

Result<Study> RunStudy(const Workload& workload, const Plan& plan,
                       const std::function<void(double)>& progress) {
  Study study{.plan = plan,
              .nodes = workload.machines.size(),
              .may_evict = !workload.quotas.empty() || std::ranges::any_of(workload.jobs, &Job::priority)};
  for (const Machine& machine : workload.machines) study.cards += machine.node.cards.size();
  for (const std::string& policy : plan.policies) study.findings.push_back({.policy = policy});
  const auto replays = static_cast<double>(plan.runs * plan.policies.size());
  double replayed = 0;
  const Snapshot start = StartOf(workload);
  for (unsigned seed = plan.first_seed; seed < plan.first_seed + plan.runs; ++seed) {
    const auto arrivals = ArrivalsOf(workload, plan.protocol, seed);
    if (!arrivals) return std::unexpected(arrivals.error());
    for (Finding& finding : study.findings) {
      const Rules rules{.policy = finding.policy,
                        .steers_other_pods = plan.steers_other_pods,
                        .seed = seed,
                        .defragments = plan.defragments};
      Run run = Replay(workload, start, *arrivals, rules, [&](std::size_t done) {
        progress((replayed + (static_cast<double>(done) / static_cast<double>(arrivals->size()))) / replays);
      });
      ++replayed;
      finding.runs.push_back(FiguresOf(run, *arrivals, plan.protocol));
      if (seed == plan.first_seed) finding.first_run = std::move(run);
    }
    if (seed != plan.first_seed) continue;
    for (const Arrival& arrival : *arrivals) study.first_demand_percent.push_back(arrival.demand_percent);
  }
  return study;
}

}  // namespace gpuslice::simulate
