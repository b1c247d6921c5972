#include "agent/state/state_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

namespace gpuslice::agent {
namespace {

namespace fs = std::filesystem;

// A write that runs out of room is short, and only the next one says why.
bool WriteAll(int file, std::string_view content) {
  for (ssize_t written = 0; !content.empty(); content.remove_prefix(static_cast<std::size_t>(written))) {
    written = write(file, content.data(), content.size());
    if (written <= 0) return false;
  }
  return true;
}

}  // namespace

std::string BootId() {
  return std::string(Trim(ReadFile("/proc/sys/kernel/random/boot_id", 1).value_or("")));
}

std::vector<std::string> NamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

bool IsPlainName(const std::string& name) {
  return !name.empty() && !name.starts_with('.') && !name.contains('/');
}

bool LabelForContainers(int file) {
  constexpr std::string_view kLabel = "system_u:object_r:container_file_t:s0";
  return fsetxattr(file, "security.selinux", kLabel.data(), kLabel.size() + 1, 0) == 0 || errno != EACCES;
}

Result<> WriteWhole(const fs::path& path, std::string_view content, mode_t mode) {
  const std::string draft = path.string() + ".new";
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  const bool written = file >= 0 && WriteAll(file, content) && LabelForContainers(file) &&
                       fchmod(file, mode) == 0 && fsync(file) == 0 &&
                       rename(draft.c_str(), path.c_str()) == 0;
  const int cause = errno;
  if (file >= 0) close(file);
  if (written) {
    const int folder = open(path.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fsync(folder);  // Else a power cut could undo the rename.
    close(folder);
    return {};
  }
  unlink(draft.c_str());
  return FailedError(fmt::format("cannot write {} ({})", path.string(), ErrnoText(cause)));
}

Result<> WriteWithFolder(const std::filesystem::path& path, std::string_view content) {
  std::error_code shown_by_the_write;
  std::filesystem::create_directories(path.parent_path(), shown_by_the_write);
  return WriteWhole(path, content, 0644);
}

}  // namespace gpuslice::agent
