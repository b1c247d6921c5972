#include "simgpu/driver/physical_count.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <span>

#include "simgpu/driver/machine.h"

namespace gpuslice::simgpu {
namespace {

using Counter = std::atomic<std::uint64_t>;

constexpr std::size_t kRows = 2048;
// F_OFD_GETLK and F_OFD_SETLK, which glibc 2.17 does not name.
constexpr int kAskLock = 36;
constexpr int kSetLock = 37;

// A row has two bytes to lock: the first while it is taken, and the second once it has been cleared.
struct flock LockOf(std::size_t byte) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(byte), .l_len = 1};
}

bool TryLock(int file, std::size_t byte) {
  struct flock lock = LockOf(byte);
  return fcntl(file, kSetLock, &lock) == 0;
}

bool IsLocked(int file, std::size_t byte) {
  struct flock lock = LockOf(byte);
  return fcntl(file, kAskLock, &lock) == 0 && lock.l_type != F_UNLCK;
}

void RaiseTo(Counter& counter, std::uint64_t value) {
  for (std::uint64_t seen = counter; seen < value && !counter.compare_exchange_weak(seen, value);) {
  }
}

std::uint64_t PidNamespace() {
  struct stat space{};
  stat("/proc/self/ns/pid", &space);
  return space.st_ino;
}

}  // namespace

struct PhysicalCount::Row {
  Counter pid_namespace;
  Counter pid;
  Counter thread;
  std::array<Counter, kMostCards> bytes;
};

struct PhysicalCount::File {
  Counter rows_used;
  Counter changes;  // Raised before each, so that a reader can tell whether its sum is of one instant.
  std::array<Counter, kMostCards> peaks;
  std::array<Row, kRows> rows;
};

bool PhysicalCount::Map(int flags) {
  if (file_ != nullptr) return true;
  const std::size_t cards = std::hash<std::string_view>()(VariableOr(kCardsVariable, ""));
  path_ = VariableOr(kStateVariable, ("/dev/shm/gpuslice-cards-" + std::to_string(cards)).c_str());
  // Linux can refuse O_CREAT on another user's file in /dev/shm.
  int file = open(path_.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) file = open(path_.c_str(), O_RDWR | O_CLOEXEC | flags, 0666);
  if (file < 0) return false;
  fchmod(file, 0666);
  void* mapped = ftruncate(file, sizeof(File)) == 0
                     ? mmap(nullptr, sizeof(File), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  close(file);
  if (mapped != MAP_FAILED) file_ = static_cast<File*>(mapped);
  return file_ != nullptr;
}

void PhysicalCount::Join() {
  const int file = Map(O_CREAT) ? open(path_.c_str(), O_RDWR | O_CLOEXEC) : -1;
  std::size_t row = 0;
  while (file >= 0 && row < kRows && !TryLock(file, 2 * row)) ++row;
  if (file < 0 || row == kRows) {
    file_ = new File{};
    row = 0;
  }
  own_ = &file_->rows[row];
  for (Counter& bytes : own_->bytes) bytes = 0;
  own_->pid_namespace = PidNamespace();
  own_->pid = static_cast<std::uint64_t>(getpid());
  own_->thread = static_cast<std::uint64_t>(syscall(SYS_gettid));
  RaiseTo(file_->rows_used, row + 1);
  if (file < 0) return;
  TryLock(file, (2 * row) + 1);
  // A mapping keeps the locks even if the program closes every descriptor.
  if (mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file, 0) != MAP_FAILED) close(file);
}

std::vector<const PhysicalCount::Row*> PhysicalCount::LivingRows(std::size_t card) const {
  std::vector<const Row*> living;
  const int file = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  for (std::size_t position = 0; position < file_->rows_used; ++position) {
    const Row& row = file_->rows[position];
    if (row.bytes[card] > 0 && (&row == own_ || IsLocked(file, (2 * position) + 1))) living.push_back(&row);
  }
  if (file >= 0) close(file);
  return living;
}

std::uint64_t PhysicalCount::Used(std::size_t card) {
  if (!Map(0)) return 0;
  std::uint64_t least = UINT64_MAX;
  for (int tries = 0; tries < 8; ++tries) {
    const std::vector<const Row*> living = LivingRows(card);
    const std::uint64_t changes = file_->changes;
    std::uint64_t sum = 0;
    for (const Row* row : living) sum += row->bytes[card];
    if (changes == file_->changes) return sum;
    least = std::min(least, sum);
  }
  return least;
}

bool PhysicalCount::Take(std::size_t card, std::uint64_t bytes, std::uint64_t size) {
  if (bytes > size) return false;
  ++file_->changes;
  own_->bytes[card] += bytes;
  std::uint64_t with_the_dead = 0;
  for (const Row& row : std::span(file_->rows).first(file_->rows_used)) with_the_dead += row.bytes[card];
  if (with_the_dead <= file_->peaks[card]) return true;
  const std::uint64_t used = Used(card);
  if (used > size) {
    Give(card, bytes);
    return false;
  }
  RaiseTo(file_->peaks[card], used);
  return true;
}

void PhysicalCount::Give(std::size_t card, std::uint64_t bytes) {
  ++file_->changes;
  own_->bytes[card] -= bytes;
}

std::vector<PhysicalCount::Client> PhysicalCount::ClientsOn(std::size_t card) {
  std::vector<Client> clients;
  if (!Map(0)) return clients;
  const std::uint64_t ours = PidNamespace();
  for (const Row* row : LivingRows(card)) {
    clients.push_back({.pid = static_cast<unsigned>(row->pid),
                       .thread = static_cast<unsigned>(row->thread),
                       .is_in_our_namespace = row->pid_namespace == ours,
                       .bytes = row->bytes[card]});
  }
  return clients;
}

std::uint64_t PhysicalCount::Peak(std::size_t card) { return Map(0) ? file_->peaks[card].load() : 0; }

}  // namespace gpuslice::simgpu
