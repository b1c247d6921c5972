#include "simgpu/driver/physical_count.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <span>

#include "simgpu/driver/state_file.h"
#include "simgpu/spec.h"

namespace gpuslice::simgpu {
namespace {

using Counter = std::atomic<std::uint64_t>;

constexpr std::size_t kRows = 2048;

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

bool PhysicalCount::Map(bool may_create) {
  static_assert(StateFile::kMemoryPart + sizeof(File) <= StateFile::kTimePart);
  if (file_ == nullptr)
    file_ = static_cast<File*>(StateFile(may_create).Map(StateFile::kMemoryPart, sizeof(File)));
  return file_ != nullptr;
}

// A row has two bytes to lock: the first while it is taken, and the second once it has been cleared.
void PhysicalCount::Join() {
  const bool is_shared = Map(true);
  const StateFile file;
  std::size_t row = 0;
  while (is_shared && row < kRows && !file.TryLock(2 * row)) ++row;
  if (!is_shared || row == kRows) {
    file_ = new File{};
    row = 0;
  }
  own_ = &file_->rows[row];
  for (Counter& bytes : own_->bytes) bytes = 0;
  own_->pid_namespace = PidNamespace();
  own_->pid = static_cast<std::uint64_t>(getpid());
  own_->thread = static_cast<std::uint64_t>(syscall(SYS_gettid));
  RaiseTo(file_->rows_used, row + 1);
  if (file.TryLock((2 * row) + 1)) file.KeepLocks();
}

std::vector<const PhysicalCount::Row*> PhysicalCount::LivingRows(std::size_t card) const {
  std::vector<const Row*> living;
  const StateFile file;
  for (std::size_t position = 0; position < file_->rows_used; ++position) {
    const Row& row = file_->rows[position];
    if (row.bytes[card] > 0 && (&row == own_ || file.IsLocked((2 * position) + 1))) living.push_back(&row);
  }
  return living;
}

std::uint64_t PhysicalCount::Used(std::size_t card) {
  if (!Map(false)) return 0;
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
  if (!Map(false)) return clients;
  const std::uint64_t ours = PidNamespace();
  for (const Row* row : LivingRows(card)) {
    clients.push_back({.pid = static_cast<unsigned>(row->pid),
                       .thread = static_cast<unsigned>(row->thread),
                       .is_in_our_namespace = row->pid_namespace == ours,
                       .bytes = row->bytes[card]});
  }
  return clients;
}

std::uint64_t PhysicalCount::Peak(std::size_t card) { return Map(false) ? file_->peaks[card].load() : 0; }

}  // namespace gpuslice::simgpu
