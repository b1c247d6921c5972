#pragma once

#include <string>

#include "base/result.h"

namespace gpuslice {

// The file's bytes. The error names the path, also for a file of more than `limit_mib`.
Result<std::string> ReadFile(const std::string& path, std::size_t limit_mib);

// The variable's value, or "" when it is not set.
std::string Environment(const char* name);

std::string ErrnoText(int number);

}  // namespace gpuslice
