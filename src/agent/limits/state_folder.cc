#include "agent/limits/state_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/limits/share_files.h"
#include "base/log.h"

namespace gpuslice::agent {
namespace {

constexpr off_t kLedgerSize = sizeof(share::UsageLayout);

// An earlier release left ledgers sparse, and on a full disk a write to a hole kills the program.
void FillHoles(const std::string& ledger) {
  const int file = open(ledger.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
  if (file < 0) return;
  fallocate(file, FALLOC_FL_KEEP_SIZE, 0,
            kLedgerSize);  // Not posix_fallocate, which may fall back on writing.
  close(file);
}

// A container must be able to write its ledger, and a mount cannot cap a file's size. Returns whether it had
// grown, by its length or by blocks past its end.
bool CutBack(const std::string& ledger) {
  constexpr off_t kBlock = 512;
  struct stat status{};
  if (lstat(ledger.c_str(), &status) != 0 ||
      (status.st_size <= kLedgerSize && status.st_blocks * kBlock <= 4 * kLedgerSize))
    return false;
  chmod(ledger.c_str(), 0666);
  return truncate(ledger.c_str(), kLedgerSize) == 0;
}

}  // namespace

StateFolder::StateFolder(std::string path) : path_(std::move(path)) { Check(); }

void StateFolder::Tick() {
  std::unique_lock lock(mutex_);
  const bool is_due = Clock::now() >= next_check_;
  lock.unlock();
  if (is_due) Check();
  for (const std::string& ledger : ledgers_) {
    if (CutBack(ledger) && overgrown_.insert(ledger).second)
      log::Warn("a container has written past the end of " + ledger + ", which is cut back whenever it does");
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
  std::set<std::string> ledgers(std::from_range, LedgersIn(path_));
  for (const std::string& ledger : ledgers) {
    if (!ledgers_.contains(ledger)) FillHoles(ledger);
  }
  ledgers_ = std::move(ledgers);
  std::erase_if(overgrown_, [&](const std::string& ledger) { return !ledgers_.contains(ledger); });
  const Result<> tried = TryFolder(path_);
  const std::scoped_lock lock(mutex_);
  why_unusable_ = tried ? Flaw()
                        : Flaw("the memory limit's files cannot be written: " + tried.error().Text(),
                               "make the agent's --state-dir writable and free some room there, and the node "
                               "takes GPU pods again by itself");
}

}  // namespace gpuslice::agent
