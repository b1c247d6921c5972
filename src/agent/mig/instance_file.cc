#include "agent/mig/instance_file.h"

#include "agent/state/state_files.h"
#include "base/files.h"
#include "base/socket_file.h"

namespace gpuslice::agent {

std::optional<std::string> ReadInstanceFile(const std::string& path) {
  if (!IdentifyFile(path)) return std::nullopt;
  return ReadFile(path, 1).value_or("");
}

Result<> WriteInstanceFile(const std::string& path, const std::string& text) {
  return WriteWithFolder(path, text);
}

}  // namespace gpuslice::agent
