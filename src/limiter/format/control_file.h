#pragma once

#include <atomic>

#include "limiter/format/limits.h"

// The two files through which the agent and a running container talk. Both are written in place, because a
// mount of a single file keeps the old one when that is replaced. docs/reference/records.md has the formats.
namespace gpuslice::share {

// Beside the library.
inline constexpr const char* kControlFile = "control";
inline constexpr const char* kActivityFile = "activity";

// What happens to a container's launches, on all its cards. Each does what the one before it does, and more.
// NOLINTNEXTLINE(performance-enum-size): a futex is 32 bits.
enum class Gate : std::uint32_t {
  kOff,
  kOpen,      // They are counted.
  kObserved,  // An event follows each, so that the agent sees when work is in flight.
  kBounded,   // They wait while a few milliseconds of work are in flight on their stream.
  kDraining,  // They wait while any is.
  kClosed,    // They wait.
};

// Only the agent writes it.
struct ControlLayout {
  using Word = std::atomic<std::uint64_t>;
  static constexpr std::uint64_t kVersion = 1;

  struct Card {
    Word processes;  // Of all containers, that have work in flight. They take equal turns.
    // The agent keeps these through its restarts. The library does not read them.
    Word busy_nanoseconds;
    Word last_used;  // In seconds of Unix time.
    Word launches;   // As of then.
  };

  Word version;
  std::atomic<Gate> gate;  // A futex.
  // It changes ten times a second while a container may wait for the agent. A wait ends when it has not.
  std::atomic<std::uint32_t> heartbeat;
  Word share_bytes;    // Of each card, in place of the limits file's. 0 until the container is resized.
  Word ceiling_bytes;  // An allocation may wait for the share to grow, up to this.
  // The count goes up when the agent refuses to grow the share, to that size or more.
  Word growth_refusals;
  Word refused_bytes;
  // The agent keeps these through its restarts too. They are 0 until the container is resized.
  Word granted_bytes;
  Word granted_compute;
  Word requested_compute;
  Word largest_share_bytes;
  std::array<Card, kMostCards> cards;
};

// The container's processes write it, so the agent never maps it, and believes it only about that container.
// All zeroes is no activity.
struct ActivityLayout {
  using Word = std::atomic<std::uint64_t>;
  static constexpr std::size_t kEntries = 1024;

  // One process on one card. Its own line of the processor's cache keeps launches cheap.
  struct alignas(64) Entry {
    Word launches;
    Word completions;
    // It changes many times a second while any of the figures below is above 0. When it stands still, the
    // process is dead or stopped, and those mean nothing.
    Word pulse;
    Word in_flight;
    Word waiting;       // Threads that the gate holds although their streams are empty.
    Word wanted_bytes;  // The share that an allocation waits for.
  };

  // By the process's slot in the ledger.
  static constexpr std::size_t PositionOf(std::size_t slot, std::size_t card, std::size_t cards) {
    return ((slot % (kEntries / cards)) * cards) + card;
  }

  Word entries_used;
  std::array<Entry, kEntries> entries;
};
static_assert(sizeof(ActivityLayout) == 65'600, "version 1 has this size");

}  // namespace gpuslice::share
