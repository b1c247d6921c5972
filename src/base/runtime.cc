// Time, threads and chance: all that makes two runs differ, apart from I/O. The fault simulation links its
// own in place of this file, so code that it runs must get them from nowhere else.
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>

#include "base/threads.h"

namespace gpuslice {

Time Clock::now() { return std::chrono::steady_clock::now(); }

std::int64_t UnixNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

struct Thread::Running {
  std::jthread thread;
};

Thread::Thread() = default;
Thread::Thread(std::function<void(const std::stop_token&)> run)
    : running_(std::make_unique<Running>(std::jthread(std::move(run)))) {}
Thread::Thread(Thread&& other) noexcept = default;
Thread& Thread::operator=(Thread&& other) noexcept = default;
Thread::~Thread() = default;

void Thread::RequestStop() { running_->thread.request_stop(); }

bool Sleep(const std::stop_token& stop, Duration duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

unsigned RandomSeed() { return std::random_device()(); }

}  // namespace gpuslice
