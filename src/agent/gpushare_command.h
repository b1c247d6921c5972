#pragma once

#include <span>
#include <string>
#include <vector>

namespace gpuslice::agent {

struct CommandLine {
  std::vector<std::string> arguments;
  std::vector<std::string> warnings;
};

// Rewrites the command line of gpushare's plugin as the agent's: its flags take one dash or two, and all but
// --memory-unit are dropped. Any other command line is returned as it is.
CommandLine TranslateGpushareCommand(std::span<const char* const> arguments);

}  // namespace gpuslice::agent
