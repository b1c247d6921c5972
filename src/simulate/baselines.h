#pragma once

#include "placement/score/policy.h"
#include "simulate/workload/workload.h"

// Others' policies, to compare with. No cluster can run them.
namespace gpuslice::simulate {

// fgd, which is shown all the `jobs` in advance; bestfit; or gpushare. Null for another name.
std::unique_ptr<Policy> BaselineNamed(std::string_view name, const std::vector<Job>& jobs);

// How kube-scheduler on its own ranks a node for a pod: least allocated, and best balanced. Lower is better.
double StockCost(const Occupancy& occupancy, Host asked);

}  // namespace gpuslice::simulate
