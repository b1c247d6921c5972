#pragma once

#include "limiter/records.h"

// These need the Lock. With no context they return one with kNoCard.
namespace gpuslice::limiter {

Context CurrentContext();

// `stream` may be a default stream, which is the current context's.
Card CardOfStream(CUstream stream);

// The card that memory in this place is on.
Card CardAt(const CUmemLocation& location);

}  // namespace gpuslice::limiter
