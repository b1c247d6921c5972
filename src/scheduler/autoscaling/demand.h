#pragma once

#include "model/ledger.h"
#include "placement/plan/new_nodes.h"

// Which waiting pods count towards new nodes, and what each is told.
namespace gpuslice::scheduler {

struct WaitingDemand {
  std::vector<Applicant> applicants;
  std::vector<std::pair<Owner, const char*>> left_out;  // Each with why, to continue "because".
};

// Of the pods that a scheduler has refused or that are gated. `has_settled` leaves out those that began to
// wait a moment ago, for which pods may yet be moved or evicted.
WaitingDemand DemandIn(const Ledger& ledger, absl::FunctionRef<bool(const Pod&)> has_settled);

// These give the text of kScaleUpAnnotation.
std::string NoNodeBecause(std::string_view why);
std::string WhyNoNewNode(NewNodesPlan::Verdict verdict);
std::string NodeAskedOf(const std::string& pool);

}  // namespace gpuslice::scheduler
