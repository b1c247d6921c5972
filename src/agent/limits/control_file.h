#pragma once

#include <filesystem>
#include <memory>

#include "limiter/format/control_file.h"
#include "model/bytes.h"

namespace gpuslice::agent {

// A container's control file, mapped for writing. The container has it read-only, so it cannot cut it short.
// Null for a container that an earlier release has started, and for a file of another version.
using ControlFile = std::shared_ptr<share::ControlLayout>;
ControlFile OpenControlFile(const std::filesystem::path& container_folder);

// Both are 0 for a container that has never been resized. It costs less than a mapping.
struct ResizedLimit {
  Bytes now;
  Bytes largest;
};
ResizedLimit ReadResizedLimit(const std::filesystem::path& container_folder);

}  // namespace gpuslice::agent
