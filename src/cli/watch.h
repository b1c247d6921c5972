#pragma once

#include <functional>

#include "base/result.h"
#include "cli/output.h"

namespace gpuslice::cli {

// One answer of a command.
struct Printout {
  std::string text;
  std::vector<std::string> notes;  // For stderr.
  int status = 0;

  friend bool operator==(const Printout&, const Printout&) = default;
};

void AddWatchFlag(Flags& flags, bool& watches);

// Prints the answer, and returns the exit status. If it `watches`, it asks again until it is interrupted and
// prints each answer that differs from the last; only a failure of the first ends it.
int PrintAnswers(std::string_view command, const Output& output, bool watches,
                 const std::function<Result<Printout>()>& answer);

}  // namespace gpuslice::cli
