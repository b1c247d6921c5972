#pragma once

#include <string>

#include "base/result.h"

namespace gpuslice::simulate {

// A file's text with no byte-order mark, from UTF-8, from UTF-16 with such a mark, or else from Windows-1252.
// The error continues a sentence that starts with the file's name.
Result<std::string> ToUtf8(std::string bytes);

}  // namespace gpuslice::simulate
