#pragma once

#include "limiter/records.h"

// A pool is charged what it has reserved, since it keeps the blocks that are freed. These need the Lock.
namespace gpuslice::limiter {

// Pools and graphs grow by this.
inline constexpr std::uint64_t kPoolStep = 32 * share::kMiB;

// Charges the card's pools what they hold now. Returns false if that cannot be asked, and they may hold less.
bool RefreshPools(Card card);

// What the card's pools are charged beyond their blocks.
std::uint64_t IdleInPools(Card card);

// These two give the Lock up meanwhile. A trim frees nothing whose free is still queued on a stream, so the
// second waits for the GPU first.
void TrimPools(Card card);
void ReleasePendingFrees(Card card);

// Follows the free of a block that has been taken out of the records.
void FinishPoolFree(CUresult result, std::uint64_t address, const PoolBlock& block);

}  // namespace gpuslice::limiter
