#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "base/clock.h"

namespace gpuslice {

// As std::jthread: destroying it requests a stop, and waits for the thread to end.
class Thread {
 public:
  Thread();
  explicit Thread(std::function<void(const std::stop_token&)> run);
  Thread(Thread&& other) noexcept;
  Thread& operator=(Thread&& other) noexcept;
  ~Thread();

  void RequestStop();

 private:
  struct Running;
  std::unique_ptr<Running> running_;
};

// Returns false as soon as a stop is requested.
bool Sleep(const std::stop_token& stop, Duration duration);

// Runs `step` now and then after each `pause`, until the returned thread is destroyed.
[[nodiscard]] Thread Repeat(Duration pause, std::function<void()> step);

// For jitter and sampling.
unsigned RandomSeed();

// Call it before starting any thread: SIGINT and SIGTERM then reach only WaitForShutdown, and a closed
// socket is an error rather than a SIGPIPE.
void BlockSignals();

// Returns whether SIGINT or SIGTERM came within `patience`.
bool WaitForShutdown(Duration patience);

}  // namespace gpuslice
