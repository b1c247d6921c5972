#pragma once

#include "simulate/workload.h"

namespace gpuslice::simulate {

struct Files {
  std::vector<std::string> nodes;
  std::vector<std::string> pods;  // "-" is standard input.
  bool timed = false;
};

// Adds the files to `workload`, which is empty or a live cluster's. Each is a table or manifests, by its
// content. The result can be replayed.
Result<Workload> ReadWorkload(const Files& files, Workload workload);

// A file that a person saved, as UTF-8. "-" is standard input.
Result<std::string> ReadText(const std::string& path);

}  // namespace gpuslice::simulate
