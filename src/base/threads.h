#pragma once

#include <functional>
#include <stop_token>
#include <thread>

#include "base/clock.h"

namespace gpuslice {

// Returns false as soon as a stop is requested.
bool Sleep(const std::stop_token& stop, Duration duration);

// Runs `step` now and then after each `pause`, until the returned thread is destroyed.
[[nodiscard]] std::jthread Repeat(Duration pause, std::function<void()> step);

// Call it before starting any thread: SIGINT and SIGTERM then reach only WaitForShutdown, and a closed
// socket is an error rather than a SIGPIPE.
void BlockSignals();

// Returns whether SIGINT or SIGTERM came within `patience`.
bool WaitForShutdown(Duration patience);

}  // namespace gpuslice
