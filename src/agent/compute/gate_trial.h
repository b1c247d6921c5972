#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace gpuslice::agent {

// Works the gates of programs that run outside any cluster, until the agent is told to stop. Each entry is
// FOLDER:PERCENT, with :critical or :observe after it or not. A folder has a limits file, and gets its
// control and activity files here. It prints "ready" once programs may start.
Result<> RunGateTrial(const std::vector<std::string>& entries);

}  // namespace gpuslice::agent
