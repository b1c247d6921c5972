// In place of base/runtime.cc.
#include "base/threads.h"
#include "simulation/timeline.h"

namespace gpuslice {

Time Clock::now() { return simulation::World().now(); }

std::int64_t UnixNanoseconds() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

// Programs end here only by crashing, so a thread is never asked to stop.
struct Thread::Running {
  simulation::Task task;
};

Thread::Thread() = default;
Thread::Thread(std::function<void(const std::stop_token&)> run)
    : running_(std::make_unique<Running>(simulation::Task([run = std::move(run)] { run({}); }))) {}
Thread::Thread(Thread&& other) noexcept = default;
Thread& Thread::operator=(Thread&& other) noexcept = default;
Thread::~Thread() = default;

void Thread::RequestStop() {}

bool Sleep(const std::stop_token& /*stop*/, Duration duration) {
  simulation::Task::Pause(duration +
                          simulation::World().Between(Duration(0), std::min(2 * duration, Duration(200))));
  return true;
}

unsigned RandomSeed() { return static_cast<unsigned>(simulation::World().Between(1, 1 << 30)); }

}  // namespace gpuslice
