#pragma once

#include "kube/config.h"

namespace gpuslice::kube {

// Merges the files as kubectl does: the first to set the current context, or to define a name, wins.
// A relative path is relative to the file that holds it. A file may be at most 16 MiB.
Result<Config> ReadKubeconfigs(const std::vector<std::string>& files, const std::string& context);

}  // namespace gpuslice::kube
