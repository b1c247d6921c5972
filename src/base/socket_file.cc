#include "base/socket_file.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>

namespace gpuslice {
namespace {

constexpr std::size_t kLongestPath = sizeof(sockaddr_un::sun_path) - 1;

}  // namespace

std::optional<FileIdentity> IdentifyFile(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity{.inode = status.st_ino,
                      .modified = (status.st_mtim.tv_sec * 1'000'000'000) + status.st_mtim.tv_nsec};
}

Result<> ClearSocketPath(const std::string& path, const std::string& flag) {
  if (path.size() > kLongestPath) {
    return TooLargeError(path + " is longer than a socket's 107 bytes", "use a shorter " + flag);
  }
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (!error) std::filesystem::remove(path, error);
  if (!error) return {};
  return FailedError("cannot listen at " + path + " (" + error.message() + ")",
                     "run the agent as root, or check " + flag);
}

bool SocketAnswers(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, kLongestPath);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (probe < 0) return false;
  const bool answers =
      connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 || errno == EAGAIN;
  close(probe);
  return answers;
}

}  // namespace gpuslice
