#pragma once

#include "simulate/workload/workload.h"

namespace gpuslice::simulate {

struct Files {
  std::vector<std::string> nodes;
  std::vector<std::string> node_types;
  std::vector<std::string> pods;  // "-" is standard input.
  std::vector<std::string> quotas;
  bool timed = false;
  bool lends = true;  // Else the quotas' borrow limits are left out.
};

// Adds the files to `workload`, which is empty or a live cluster's. Each is a table or manifests, by its
// content. If it succeeds, the workload can be replayed. Its notes and mistakes hold either way.
Result<> ReadWorkload(const Files& files, Workload& workload);

}  // namespace gpuslice::simulate
