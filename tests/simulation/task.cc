#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include <utility>

#include "simulation/timeline.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace gpuslice::simulation {
namespace {

struct Stack {
  const void* bottom = nullptr;
  std::size_t size = 0;
};

// ASan must be told of each switch of stack, before and after it. `saved` is null for a stack that is left
// for good, or entered for the first time.
void BeforeSwitch([[maybe_unused]] void** saved, [[maybe_unused]] Stack to) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(saved, to.bottom, to.size);
#endif
}

// It returns the stack that was left.
Stack AfterSwitch([[maybe_unused]] void* saved) {
  Stack from;  // NOLINT(misc-const-correctness): ASan fills it in.
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(saved, &from.bottom, &from.size);
#endif
  return from;
}

// Unwinds a task that is destroyed. Boost's own way of doing that switches stacks behind ASan's back.
struct Destroyed {};

}  // namespace

struct Task::Fiber : std::enable_shared_from_this<Fiber> {
  boost::context::fiber caller;
  boost::context::fiber self;
  Stack callers_stack;
  Stack stack;
  bool is_waiting = true;
  bool is_destroyed = false;

  Fiber() = default;
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() {
    is_destroyed = true;
    if (self) Enter();
  }

  void Enter() {
    void* saved = nullptr;
    BeforeSwitch(&saved, stack);
    self = std::move(self).resume();
    AfterSwitch(saved);
  }

  void Resume() {
    if (!std::exchange(is_waiting, false)) return;
    Running() = this;
    Enter();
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
  const boost::context::stack_context stack = stacks.allocate();
  fiber_->stack = {.bottom = static_cast<char*>(stack.sp) - stack.size, .size = stack.size};
  fiber_->self = {std::allocator_arg, boost::context::preallocated(stack.sp, stack.size, stack), stacks,
                  [fiber = fiber_.get(), run = std::move(run)](boost::context::fiber&& caller) {
                    fiber->callers_stack = AfterSwitch(nullptr);
                    fiber->caller = std::move(caller);
                    try {
                      if (!fiber->is_destroyed) run();
                    } catch (const Destroyed&) {  // NOLINT(bugprone-empty-catch): the unwinding was the aim.
                    }
                    BeforeSwitch(nullptr, fiber->callers_stack);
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
  void* saved = nullptr;
  BeforeSwitch(&saved, fiber->callers_stack);
  fiber->caller = std::move(fiber->caller).resume();
  fiber->callers_stack = AfterSwitch(saved);
  if (fiber->is_destroyed) throw Destroyed();
}

void Task::Pause(Duration length) {
  Fiber::ResumeAfter(length, Running()->weak_from_this());
  Wait();
}

}  // namespace gpuslice::simulation
