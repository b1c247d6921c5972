#pragma once

#include <expected>
#include <string>

namespace gpuslice {

// A value, or a sentence for a person that names the cause and, where there is one, the remedy.
template <class T = void>
using Result = std::expected<T, std::string>;

}  // namespace gpuslice
