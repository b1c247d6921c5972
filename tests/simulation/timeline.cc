#include "simulation/timeline.h"

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include <format>
#include <iostream>
#include <utility>

namespace gpuslice::simulation {
namespace {

Timeline* current_timeline = nullptr;

}  // namespace

Timeline& World() { return *current_timeline; }

Timeline::Timeline(std::uint64_t seed, bool prints_notes) : prints_notes_(prints_notes), random_(seed) {
  current_timeline = this;
}

Timeline::~Timeline() { current_timeline = nullptr; }

void Timeline::After(Duration delay, std::function<void()> step) {
  steps_.emplace(now_ + std::max(delay, 0ms), std::move(step));
}

void Timeline::Step() {
  const auto next = steps_.extract(steps_.begin());
  now_ = next.key();
  next.mapped()();
}

int Timeline::Between(int least, int most) {
  return least + static_cast<int>(random_() % static_cast<std::uint64_t>(most - least + 1));
}

Duration Timeline::Between(Duration least, Duration most) {
  return Duration(Between(static_cast<int>(least.count()), static_cast<int>(most.count())));
}

void Timeline::Note(const std::string& line) {
  const auto elapsed = (now_ - Time(1h)) / 1ms;
  digest_ = (digest_ * 31) + std::hash<std::string>()(line) + static_cast<std::size_t>(elapsed);
  if (prints_notes_) std::cerr << std::format("{:4}.{:03} {}\n", elapsed / 1000, elapsed % 1000, line);
}

void Timeline::Fault(const std::string& kind, const std::string& where, Duration length) {
  Note(std::format("FAULT {}: {}, for {} ms", kind, where, length.count()));
  faults_end_ = std::max(faults_end_, now_ + length);
  ++faults_[kind];
}

struct Task::Fiber : std::enable_shared_from_this<Fiber> {
  boost::context::fiber caller;
  boost::context::fiber self;
  bool is_waiting = true;

  void Resume() {
    if (!std::exchange(is_waiting, false)) return;
    Running() = this;
    self = std::move(self).resume();
    Running() = nullptr;
  }

  static void ResumeAfter(Duration delay, std::weak_ptr<Fiber> weak) {
    World().After(delay, [weak = std::move(weak)] {
      if (const auto fiber = weak.lock()) fiber->Resume();
    });
  }
};

Task::Fiber*& Task::Running() {
  static Fiber* running = nullptr;
  return running;
}

Task::Task(std::function<void()> run) : fiber_(std::make_shared<Fiber>()) {
  static boost::context::pooled_fixedsize_stack stacks(512 << 10);
  fiber_->self = {std::allocator_arg, stacks,
                  [fiber = fiber_.get(), run = std::move(run)](boost::context::fiber&& caller) {
                    fiber->caller = std::move(caller);
                    run();
                    return std::move(fiber->caller);
                  }};
  Fiber::ResumeAfter(0ms, fiber_);
}

std::function<void()> Task::Waker() {
  return [weak = Running()->weak_from_this()] { Fiber::ResumeAfter(0ms, weak); };
}

void Task::Wait() {
  Fiber* const fiber = Running();
  fiber->is_waiting = true;
  fiber->caller = std::move(fiber->caller).resume();
}

void Task::Pause(Duration length) {
  Fiber::ResumeAfter(length, Running()->weak_from_this());
  Wait();
}

void Lifetime::After(Duration delay, std::function<void()> step) const {
  World().After(delay, [alive = token(), step = std::move(step)] {
    if (!alive.expired()) step();
  });
}

}  // namespace gpuslice::simulation
