#pragma once

#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/result.h"

namespace gpuslice::kube {

struct Subprocess {
  std::vector<std::string> command;  // Looked up on the PATH, and never given to a shell.
  std::vector<std::pair<std::string, std::string>> variables;  // Added to ours.
  bool inherits_stdin = false;
  Duration timeout{};
};

// Returns what it printed, up to 1 MiB, if it exits with 0. Its stderr is ours.
// The error continues the sentence "the program ...".
Result<std::string> RunForOutput(const Subprocess& process, const std::stop_token& stop);

}  // namespace gpuslice::kube
