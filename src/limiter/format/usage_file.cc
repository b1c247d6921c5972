#include "limiter/format/usage_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace gpuslice::share {
namespace {

constexpr std::uint64_t kVersion = 1;
constexpr int kOwnerShift = 48;
constexpr std::uint64_t kBytesMask = (std::uint64_t{1} << kOwnerShift) - 1;

// Open-file-description locks, which Linux has had since 3.15, and glibc's headers only since 2.20.
constexpr int kTestLock = 36;
constexpr int kTakeLock = 37;

class Descriptor {
 public:
  Descriptor(const char* path, int flags) : number_(open(path, flags | O_CLOEXEC | O_NONBLOCK)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  [[nodiscard]] int number() const { return number_; }

  [[nodiscard]] bool Lock(std::size_t slot) const {
    struct flock lock = LockOn(slot);
    return fcntl(number_, kTakeLock, &lock) == 0;
  }

  // In doubt, it is.
  [[nodiscard]] bool IsLocked(std::size_t slot) const {
    struct flock lock = LockOn(slot);
    return fcntl(number_, kTestLock, &lock) != 0 || lock.l_type != F_UNLCK;
  }

  template <class T>
  bool ReadAt(std::size_t offset, T& value) const {
    return pread(number_, &value, sizeof value, static_cast<off_t>(offset)) == sizeof value;
  }

 private:
  static struct flock LockOn(std::size_t slot) {
    return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(slot), .l_len = 1};
  }

  int number_;
};

void Raise(UsageLayout::Word& word, std::uint64_t value) {
  std::uint64_t seen = word;
  while (seen < value && !word.compare_exchange_weak(seen, value)) {
  }
}

std::size_t SlotsIn(std::uint64_t slots_ever_used) {
  return std::min<std::uint64_t>(slots_ever_used, UsageLayout::kSlots);
}

}  // namespace

const char* UsageFile::Open(const char* path) {
  const Descriptor file(path, O_RDWR);
  if (file.number() < 0) return "cannot be opened for writing";
  const off_t size = lseek(file.number(), 0, SEEK_END);
  if (size != 0 && size < off_t{sizeof(UsageLayout)}) return "is cut short";
  // On a full disk, a write to a hole in a mapped file would kill the program.
  if (size == 0 && posix_fallocate(file.number(), 0, sizeof(UsageLayout)) != 0)
    return "has no room on its disk";
  void* mapped = mmap(nullptr, sizeof(UsageLayout), PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  if (mapped == MAP_FAILED) return "cannot be mapped";
  auto* ledger = static_cast<UsageLayout*>(mapped);
  if (std::uint64_t seen = 0; !ledger->version.compare_exchange_strong(seen, kVersion) && seen != kVersion) {
    munmap(mapped, sizeof(UsageLayout));
    return "is damaged, or of another version";
  }
  path_ = path;
  file_ = ledger;
  return nullptr;
}

const char* UsageFile::Claim(std::uint64_t pid) {
  const Descriptor file(path_, O_RDWR);
  if (file.number() < 0) return "cannot be opened for writing";
  std::size_t slot = 0;
  while (slot < UsageLayout::kSlots && !file.Lock(slot)) ++slot;
  if (slot == UsageLayout::kSlots)
    return "has no free slot: 1024 processes use the GPU, or its file system has no locks";
  // A mapping keeps the lock when the program closes every descriptor, and ends at death or exec.
  if (mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file.number(), 0) == MAP_FAILED) return "cannot be mapped";

  slot_ = &file_->slots[slot];
  owner_bits_ = ((slot_->held[0] >> kOwnerShift) + 1) << kOwnerShift;
  for (UsageLayout::Word& held : slot_->held) held = owner_bits_;
  for (UsageLayout::Word& thread : slot_->threads) thread = 0;
  slot_->is_estimated = 0;
  slot_->pid = pid;
  Raise(file_->slots_ever_used, slot + 1);
  return nullptr;
}

void UsageFile::Hold(std::size_t card, std::uint64_t bytes) {
  slot_->held[card] = owner_bits_ | std::min(bytes, kBytesMask);
}

std::size_t UsageFile::Slots() const { return SlotsIn(file_->slots_ever_used); }

UsageFile::Holder UsageFile::HolderAt(std::size_t slot, std::size_t card) const {
  const UsageLayout::Slot& at = file_->slots[slot];
  return {.bytes = at.held[card] & kBytesMask, .is_this_process = &at == slot_};
}

bool UsageFile::IsKnownAs(std::size_t slot, std::uint64_t id) const {
  const UsageLayout::Slot& at = file_->slots[slot];
  return id != 0 &&
         (at.pid == id || std::ranges::any_of(at.threads, [&](const auto& each) { return each == id; }));
}

void UsageFile::NoteThread(std::uint64_t id) {
  for (UsageLayout::Word& thread : slot_->threads) {
    if (thread == 0) thread = id;
    if (thread == id) return;
  }
}

std::uint64_t UsageFile::Sum(std::size_t card) const {
  std::uint64_t sum = 0;
  for (std::size_t slot = 0, slots = Slots(); slot < slots; ++slot)
    sum += file_->slots[slot].held[card] & kBytesMask;
  return sum;
}

void UsageFile::Sweep(std::size_t card) {
  if (Sum(card) == (slot_ != nullptr ? slot_->held[card] & kBytesMask : 0)) return;
  const Descriptor file(path_, O_RDONLY);
  for (std::size_t slot = 0, slots = Slots(); slot < slots; ++slot) {
    UsageLayout::Word& held = file_->slots[slot].held[card];
    std::uint64_t seen = held;
    if ((seen & kBytesMask) != 0 && !file.IsLocked(slot))
      held.compare_exchange_strong(seen, seen & ~kBytesMask);
  }
}

void UsageFile::NotePeak(std::size_t card, std::uint64_t ceiling) {
  if (std::min(Sum(card), ceiling) <= Peak(card)) return;
  Sweep(card);
  // A sum is not read at one instant, so it can have both a block and the one that replaced it.
  Raise(file_->columns[card].peak, std::min({Sum(card), Sum(card), Sum(card), ceiling}));
}

void UsageFile::NoteRefusal(std::size_t card, std::uint64_t bytes) {
  std::uint64_t none = 0;
  file_->columns[card].first_refused.compare_exchange_strong(none, bytes);
  ++file_->columns[card].refusals;
}

void NoteLoaded(const char* path) {
  const long file = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return;
  std::uint64_t word = 0;
  const std::uint64_t yes = 1;
  constexpr off_t kOffset = offsetof(UsageLayout, was_loaded);
  if (syscall(SYS_pread64, file, &word, sizeof word, kOffset) == sizeof word && word == 0)
    syscall(SYS_pwrite64, file, &yes, sizeof yes, kOffset);
  syscall(SYS_close, file);
}

bool ReadUsage(const char* path, std::array<Usage, kMostCards>& usage) {
  const Descriptor file(path, O_RDONLY | O_NOFOLLOW);
  std::uint64_t version = 0;
  std::uint64_t slots_ever_used = 0;
  std::uint64_t was_loaded = 0;
  decltype(UsageLayout::columns) columns;
  if (!file.ReadAt(offsetof(UsageLayout, version), version) || version > kVersion ||
      !file.ReadAt(offsetof(UsageLayout, slots_ever_used), slots_ever_used) ||
      !file.ReadAt(offsetof(UsageLayout, was_loaded), was_loaded) ||
      !file.ReadAt(offsetof(UsageLayout, columns), columns)) {
    return false;
  }
  for (std::size_t card = 0; card < usage.size(); ++card) {
    const UsageLayout::Column& column = columns[card];
    usage[card] = {.peak = std::min(column.peak.load(), kBytesMask),
                   .refusals = std::min(column.refusals.load(), kBytesMask),
                   .first_refused = std::min(column.first_refused.load(), std::uint64_t{1} << 60),
                   .was_loaded = was_loaded != 0};
  }
  for (std::size_t position = 0; position < SlotsIn(slots_ever_used); ++position) {
    UsageLayout::Slot slot;
    if (!file.IsLocked(position)) continue;
    if (!file.ReadAt(offsetof(UsageLayout, slots) + (position * sizeof slot), slot)) return false;
    for (std::size_t card = 0; card < usage.size(); ++card) {
      const std::uint64_t held = slot.held[card] & kBytesMask;
      usage[card].used += held;
      usage[card].is_estimated = usage[card].is_estimated || (held > 0 && slot.is_estimated != 0);
    }
  }
  return true;
}

}  // namespace gpuslice::share
