#pragma once

#include "limiter/container.h"
#include "limiter/freestanding/table.h"

// All that this process remembers, in one place so that a child of fork can drop it. The Lock guards it.
namespace gpuslice::limiter {

using share::KeyOf;
using share::Make;
using share::Table;

// This process's charge on one card is `known` plus `hidden`.
struct CardUsage {
  CUdevice device = 0;
  share::Uuid uuid{};
  std::uint64_t threads = 0;  // That the card can hold at once.
  std::uint64_t known = 0;    // What calls have shown, those under way included.
  std::uint64_t hidden = 0;   // Contexts, kernels and stacks.
  // What NVML showed of the container's other processes beyond their own charge.
  std::uint64_t others_hidden = 0;
  std::uint64_t contexts = 0;
  // `hidden` when the program first asked for its memory, which is left out of the total that it is told.
  std::optional<std::uint64_t> overhead;
  // Calls under way, and managed blocks: they are in `known`, but maybe not on the card.
  std::uint64_t uncertain = 0;
  nvmlDevice_t nvml_device = nullptr;
  std::uint64_t measured_up_to = 0;  // `known` may grow to this with no new measurement,
  std::uint64_t measure_at = 0;      // until this time.
};

// What graphs hold on one card.
struct GraphMemory {
  std::uint64_t charged = 0;     // Part of CardUsage's `known`.
  std::uint64_t promised = 0;    // What the launches that are under way need of that.
  std::uint64_t trims = 0;       // Under way.
  CUgraphExec backed = nullptr;  // The last one launched, whose memory is still there.
};

struct Context {
  Card card = kNoCard;
  std::uint64_t serial = 0;  // Handles are reused.
  std::uint64_t users = 0;   // 0 if we did not see it made, and so did not count it.
  std::uint64_t limit_bytes = 0;
};

struct Primary {
  CUcontext context = nullptr;
  std::uint64_t users = 0;
};

struct GreenContext {
  CUdevice device = 0;
  CUcontext converted = nullptr;
};

// Plain, pitched, managed or array memory, which ends with its context.
struct Block {
  Card card = kNoCard;
  std::uint64_t context = 0;  // Its serial.
  std::uint64_t bytes = 0;
  bool is_packed = false;  // Its chunk is charged, and not it.
  bool is_managed = false;
};

struct Chunk {
  std::uint64_t context = 0;
  std::uint64_t bytes_in_use = 0;
};

struct Pool {
  CUmemoryPool handle = nullptr;  // Null once it is destroyed.
  Card card = kNoCard;
  std::uint64_t charged = 0;
  std::uint64_t bytes_in_use = 0;  // With the allocations that are under way.
  std::uint64_t calls = 0;         // Under way outside the Lock. They keep this record alive.
};

struct PoolBlock {
  Pool* pool = nullptr;
  std::uint64_t bytes = 0;
};

// Of cuMemCreate. It lasts until its last handle and its last mapping are gone.
struct Physical {
  Card card = kNoCard;
  std::uint64_t bytes = 0;
  std::uint64_t handles = 0;
  std::uint64_t mappings = 0;
};

using BytesByCard = std::array<std::uint64_t, share::UsageLayout::kColumns>;

struct Records {
  std::array<CardUsage, share::UsageLayout::kColumns> usages{};
  Table<Card> cards_by_device;
  Table<Context> contexts;
  Table<Primary> primaries;  // By device.
  Table<GreenContext> green_contexts;
  std::uint64_t last_serial = 0;
  Table<Block> blocks;  // By address.
  Table<Block> arrays;  // By handle.
  Table<Chunk> chunks;
  Table<Pool*> pools;
  Table<PoolBlock> pool_blocks;
  Table<std::uint64_t> captures;  // By stream, the serial of its context.
  std::uint64_t calls_outside_captures = 0;
  Table<BytesByCard*> graphs;  // Those that allocate.
  std::array<GraphMemory, share::UsageLayout::kColumns> graph_memory{};
  Table<Physical*> physicals;
  void* mappings = nullptr;  // A tree of <search.h>.
  std::uint64_t measure_all_at = 0;
  std::uint64_t pause_ends_at = 0;  // By then, measuring has had no more than its part of the time.
  bool has_started = false;
  bool has_nvml = false;
  bool has_refused = false;
};

inline constinit Records records;

}  // namespace gpuslice::limiter
