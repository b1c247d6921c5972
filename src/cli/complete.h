#pragma once

#include "base/flags.h"

namespace gpuslice::cli {

// Answers as kubectl 1.26 and later expect of kubectl_complete-gpuslice: a word on each line, then a
// directive.
int RunCompletion(const Flags& flags, std::vector<std::string> typed);

}  // namespace gpuslice::cli
