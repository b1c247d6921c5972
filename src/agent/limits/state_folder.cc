#include "agent/limits/state_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/limits/share_files.h"
#include "base/log.h"

namespace gpuslice::agent {
namespace {

// An earlier release left ledgers sparse, and on a full disk a write to a hole kills the program.
void FillHoles(const std::string& path, std::size_t size) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
  if (file < 0) return;
  // Not posix_fallocate, which may fall back on writing.
  fallocate(file, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size));
  close(file);
}

// A container must be able to write the file, and a mount cannot cap its size. Returns whether it had
// grown, by its length or by blocks past its end.
bool CutBack(const std::string& path, std::size_t size) {
  constexpr off_t kBlock = 512;
  constexpr off_t kMostOnDisk = 4 * sizeof(share::UsageLayout);
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 ||
      (std::cmp_less_equal(status.st_size, size) && status.st_blocks * kBlock <= kMostOnDisk))
    return false;
  chmod(path.c_str(), 0666);
  return truncate(path.c_str(), static_cast<off_t>(size)) == 0;
}

}  // namespace

StateFolder::StateFolder(std::string path) : path_(std::move(path)) { Check(); }

void StateFolder::Tick() {
  std::unique_lock lock(mutex_);
  const bool is_due = Clock::now() >= next_check_;
  lock.unlock();
  if (is_due) Check();
  for (const auto& [path, size] : sizes_) {
    if (CutBack(path, size) && overgrown_.insert(path).second)
      log::Warn("a container has written past the end of " + path + ", which is cut back whenever it does");
  }
}

Flaw StateFolder::WhyUnusable() const {
  const std::scoped_lock lock(mutex_);
  return why_unusable_;
}

void StateFolder::CheckSoon() {
  const std::scoped_lock lock(mutex_);
  next_check_ = {};
}

void StateFolder::Check() {
  {
    const std::scoped_lock lock(mutex_);
    next_check_ = Clock::now() + std::chrono::seconds(2);
  }
  std::map<std::string, std::size_t> sizes = WritableFilesIn(path_);
  for (const auto& [path, size] : sizes) {
    if (!sizes_.contains(path)) FillHoles(path, size);
  }
  sizes_ = std::move(sizes);
  std::erase_if(overgrown_, [&](const std::string& path) { return !sizes_.contains(path); });
  const Result<> tried = TryFolder(path_);
  const std::scoped_lock lock(mutex_);
  why_unusable_ = tried ? Flaw()
                        : Flaw("the memory limit's files cannot be written: " + tried.error().Text(),
                               "make the agent's --state-dir writable and free some room there, and the node "
                               "takes GPU pods again by itself");
}

}  // namespace gpuslice::agent
