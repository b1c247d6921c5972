#pragma once

#include <iostream>

#include "base/text.h"

namespace gpuslice::cli {

// A remark beside the output, on stderr.
inline void Note(const std::string& text) { std::cerr << "Note: " << Printable(text) << '\n'; }

// Prints why a command could not do its work, and returns the exit status for that.
inline int Fail(std::string_view command, const std::string& why) {
  std::cerr << "kubectl gpuslice " << command << ": " << Printable(why) << '\n';
  return 1;
}

}  // namespace gpuslice::cli
