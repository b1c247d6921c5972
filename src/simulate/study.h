#pragma once

#include "simulate/fleet.h"

// Several policies on the same arrivals, over one or more seeds.
namespace gpuslice::simulate {

struct Plan {
  std::vector<std::string> policies;
  Protocol protocol = Protocol::kFileOrder;
  bool steers_other_pods = true;
  bool defragments = false;
  unsigned first_seed = 1;
  unsigned runs = 1;
};

// Percentages are of the cards' memory.
struct Figures {
  double offered = 0;
  double placed = 0;
  double evicted = 0;
  double moved = 0;
  double demand_percent = 0;
  double allocated_percent = 0;  // At the end.
  double peak_percent = 0;
  double mean_percent = 0;  // Over the arrivals; with churn, over those after it has settled.
  // After the arrival that takes the demand to 100%, or at the end if none does.
  double at_full_demand_percent = 0;
};

struct Finding {
  std::string policy;
  std::vector<Figures> runs;
  Run first_run;
};

struct Study {
  Plan plan;
  std::size_t nodes = 0;
  std::size_t cards = 0;
  bool may_evict = false;                    // It has quotas or priorities.
  std::vector<double> first_demand_percent;  // After each arrival of the first run.
  std::vector<Finding> findings;             // One for each policy.
  std::optional<Fleet> fleet;                // Where the nodes were chosen for the pods.
};

Figures MeanOf(const std::vector<Figures>& runs);

// `progress` is told the part that is done, from 0 to 1.
Result<Study> RunStudy(const Workload& workload, const Plan& plan,
                       const std::function<void(double)>& progress);

}  // namespace gpuslice::simulate
