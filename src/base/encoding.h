#pragma once

#include <string>

#include "base/result.h"

namespace gpuslice {

// Text that a person saved, as UTF-8 with no byte-order mark. Without such a mark it is UTF-8, or else
// Windows-1252. The error continues a sentence that starts with the file's name.
Result<std::string> ToUtf8(std::string bytes);

// ReadFile, and then ToUtf8.
Result<std::string> ReadTextFile(const std::string& path, std::size_t limit_mib);

}  // namespace gpuslice
