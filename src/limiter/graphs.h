#pragma once

#include "limiter/records.h"

// A graph takes its memory when it is launched or uploaded, and the card keeps that until it is trimmed.
// These need the Lock.
namespace gpuslice::limiter {

void RefreshGraphs(Card card);

// It gives the Lock up meanwhile.
void TrimGraphs(Card card);

}  // namespace gpuslice::limiter
