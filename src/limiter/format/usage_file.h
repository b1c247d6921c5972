#pragma once

#include <atomic>

#include "limiter/format/limits.h"

namespace gpuslice::share {

// What the processes of one container hold on each card, in a file that they all map. All zeroes is an empty
// ledger, so there is no setup to interrupt. It has nothing to do with the Ledger of model/.
//
// Each process owns a slot that never moves, and writes nothing else that matters to the others. Use is the
// sum of the slots; a separate total would drift when a writer died between two updates. The kernel says who
// is alive, by a lock on the slot. So nobody ever waits for another process, wherever that one is stopped or
// killed. Forked children inherit the lock, because they inherit the driver's descriptors too, and the driver
// frees a process's memory only when the last of those is closed.
//
// `was_loaded`, `is_estimated` and `threads` lie in what was padding, so they are 0 under an older library.
struct UsageLayout {
  using Word = std::atomic<std::uint64_t>;
  static constexpr std::size_t kSlots = 1024;
  static constexpr std::size_t kColumns = kMostCards + 1;  // The last is for cards that were not given.

  struct Column {
    Word peak;
    Word refusals;
    Word first_refused;  // The bytes that were asked for.
  };
  struct alignas(64) Slot {
    Word pid;
    // The top 16 bits count the slot's owners, so that a sweep which was stopped half way cannot clear the
    // next.
    std::array<Word, kColumns> held;
    Word is_estimated;  // NVML gives no figure for the process.
    // Drivers from 535.113 to 570.133 list a process under the ID of the thread that opened the driver.
    std::array<Word, 4> threads;
  };

  Word version;  // 0 until a process has used it.
  Word slots_ever_used;
  std::array<Column, kColumns> columns;
  Word was_loaded;  // Some process of the container has loaded the library.
  std::array<Slot, kSlots> slots;
};
static_assert(sizeof(UsageLayout) == 591'424, "version 1 has this size");

// One process's view of a ledger file. Its caller keeps threads apart.
class UsageFile {
 public:
  // These return what is wrong, or null. `path` must outlive this.
  const char* Open(const char* path);
  const char* Claim(std::uint64_t pid);

  [[nodiscard]] bool IsOpen() const { return file_ != nullptr; }
  [[nodiscard]] bool HasSlot() const { return slot_ != nullptr; }
  [[nodiscard]] std::size_t OwnSlot() const { return static_cast<std::size_t>(slot_ - file_->slots.data()); }
  // For a child of fork, which must never credit its parent's bytes.
  void ForgetSlot() { slot_ = nullptr; }

  // Sets what this process holds. If two do so and then call Sum, at least one sees the other.
  void Hold(std::size_t card, std::uint64_t bytes);
  [[nodiscard]] std::uint64_t Sum(std::size_t card) const;
  // Clears what dead processes held on the card.
  void Sweep(std::size_t card);
  // A sum can include a reservation that is about to be taken back, so the peak goes no higher than
  // `ceiling`.
  void NotePeak(std::size_t card, std::uint64_t ceiling = UINT64_MAX);
  [[nodiscard]] std::uint64_t Peak(std::size_t card) const { return file_->columns[card].peak; }
  void NoteRefusal(std::size_t card, std::uint64_t bytes);
  // It keeps the first few.
  void NoteThread(std::uint64_t id);
  void NoteEstimate(bool is_estimated) { slot_->is_estimated = is_estimated ? 1 : 0; }

  struct Holder {
    std::uint64_t bytes = 0;
    bool is_this_process = false;
  };
  [[nodiscard]] std::size_t Slots() const;
  [[nodiscard]] Holder HolderAt(std::size_t slot, std::size_t card) const;
  // Whether NVML may mean the slot's process by this ID.
  [[nodiscard]] bool IsKnownAs(std::size_t slot, std::uint64_t id) const;

 private:
  const char* path_ = nullptr;
  UsageLayout* file_ = nullptr;
  UsageLayout::Slot* slot_ = nullptr;
  std::uint64_t owner_bits_ = 0;
};

struct Usage {
  std::uint64_t used = 0;
  std::uint64_t peak = 0;
  std::uint64_t refusals = 0;
  std::uint64_t first_refused = 0;
  bool is_estimated = false;
  bool was_loaded = false;
};

// For the library's constructor. It calls nothing that another preloaded library may have replaced.
void NoteLoaded(const char* path);

// Reads a ledger that its container may have overwritten, cut short or grown: it is never mapped, no more
// than a ledger's size is read, and every figure is capped. Returns false if it is not a ledger.
bool ReadUsage(const char* path, std::array<Usage, kMostCards>& usage);

}  // namespace gpuslice::share
