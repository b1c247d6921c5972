#pragma once

#include "limiter/records.h"

// Memory that belongs to a context.
namespace gpuslice::limiter {

// Charges an array to the current context, and makes it by `forward`, which sets `handle`.
CUresult AllocateArray(const Call& forward, const std::uint64_t& handle, std::uint64_t bytes);

// A free that we do not recognise still reaches the driver.
CUresult Free(const Call& forward, Table<Block>& table, std::uint64_t key);

// For a context that has ended. Needs the Lock.
void DropBlocksOf(std::uint64_t context);

}  // namespace gpuslice::limiter
