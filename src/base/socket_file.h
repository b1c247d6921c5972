#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.h"

namespace gpuslice {

// Tells a file from a later one with the same path.
struct FileIdentity {
  std::uint64_t inode = 0;
  std::int64_t modified = 0;

  friend bool operator==(const FileIdentity&, const FileIdentity&) = default;
};

std::optional<FileIdentity> IdentifyFile(const std::string& path);

// Makes the folder of a socket, and removes whatever an earlier process left at its path. `flag` is the one
// that sets the folder.
Result<> ClearSocketPath(const std::string& path, const std::string& flag);

bool SocketAnswers(const std::string& path);

}  // namespace gpuslice
