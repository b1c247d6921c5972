#pragma once

#include <iostream>

#include "base/text.h"

namespace gpuslice::cli {

// A remark beside the output, on stderr.
inline void Note(const std::string& text) { std::cerr << "Note: " << Printable(text) << '\n'; }

}  // namespace gpuslice::cli
