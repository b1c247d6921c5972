#include "simgpu/driver/state_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "simgpu/driver/machine.h"

namespace gpuslice::simgpu {
namespace {

// F_OFD_GETLK and F_OFD_SETLK, which glibc 2.17 does not name.
constexpr int kAskLock = 36;
constexpr int kSetLock = 37;

struct flock LockOf(std::size_t byte) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(byte), .l_len = 1};
}

}  // namespace

std::string StatePath() {
  const std::size_t cards = std::hash<std::string_view>()(VariableOr(kCardsVariable, ""));
  return VariableOr(kStateVariable, ("/dev/shm/gpuslice-cards-" + std::to_string(cards)).c_str());
}

StateFile::StateFile(bool may_create) : number_(open(StatePath().c_str(), O_RDWR | O_CLOEXEC)) {
  // Linux can refuse O_CREAT on another user's file in /dev/shm.
  if (number_ < 0 && may_create) number_ = open(StatePath().c_str(), O_RDWR | O_CLOEXEC | O_CREAT, 0666);
}

StateFile::~StateFile() {
  if (number_ >= 0) close(number_);
}

void* StateFile::Map(std::size_t start, std::size_t size) const {
  fchmod(number_, 0666);
  if (ftruncate(number_, kSize) != 0) return nullptr;
  void* mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, number_, static_cast<off_t>(start));
  if (mapped == MAP_FAILED) return nullptr;
  madvise(mapped, size, MADV_RANDOM);  // Reading ahead would fill the holes.
  return mapped;
}

bool StateFile::TryLock(std::size_t byte) const {
  struct flock lock = LockOf(byte);
  return fcntl(number_, kSetLock, &lock) == 0;
}

bool StateFile::IsLocked(std::size_t byte) const {
  struct flock lock = LockOf(byte);
  return fcntl(number_, kAskLock, &lock) == 0 && lock.l_type != F_UNLCK;
}

// NOLINTNEXTLINE(bugprone-unused-return-value): the mapping is only there to hold the file open.
void StateFile::KeepLocks() const { static_cast<void>(mmap(nullptr, 1, PROT_NONE, MAP_SHARED, number_, 0)); }

}  // namespace gpuslice::simgpu
