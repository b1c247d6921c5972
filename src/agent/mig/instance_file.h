#pragma once

#include <optional>

#include "base/result.h"

// The disk under InstanceStore.
namespace gpuslice::agent {

// None if there is no such file. One that cannot be read gives "".
std::optional<std::string> ReadInstanceFile(const std::string& path);

Result<> WriteInstanceFile(const std::string& path, const std::string& text);

}  // namespace gpuslice::agent
