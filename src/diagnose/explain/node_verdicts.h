#pragma once

#include "diagnose/state/cluster_state.h"
#include "report/cause.h"

// Every node's answer to one pod: the scheduler's own placement, and those of kube-scheduler's rules that do
// not depend on other pods.
namespace gpuslice::diagnose {

struct NodeGroup {
  report::Cause cause;
  std::vector<std::string> nodes;  // By name.
};

struct Sweep {
  std::vector<NodeGroup> refusing;  // The one that best tells why the pod waits comes first.
  std::vector<std::string> fitting;
};

Sweep SweepNodes(const Survey& survey, const Applicant& applicant);

// Books up to `copies` of the pod as tightly as they go, and returns how many found room.
std::int64_t BookCopies(Survey& survey, const Applicant& applicant, std::int64_t copies);

}  // namespace gpuslice::diagnose
