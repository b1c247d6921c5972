#pragma once

#include "limiter/driver.h"
#include "limiter/format/usage_file.h"

// The container's limits and ledger, as this process has opened them, and the frame of every hook.
namespace gpuslice::limiter {

// A position in the limits, or share::kMostCards for any card that the container was not given.
using Card = std::size_t;
// For host memory, and for a call that the driver is about to refuse. Nothing is charged to it.
inline constexpr Card kNoCard = share::UsageLayout::kColumns;

// Guards all the limiter's records. It is held only across those calls to the driver that ask a question. Any
// other call may wait for the GPU, whose work may depend on a thread that needs this lock.
class Lock {
 public:
  Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();
};

// Gives up the Lock for its lifetime. Whatever was found in a table must be looked up again afterwards.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();
};

enum class Need : std::uint8_t { kToRead, kToHold };

// Opens what is not open yet. Returns false, having said why once, if the limit cannot be kept.
bool OpenContainer(Need need);

// Valid after OpenContainer. Limits that could not be read enforce, and give no card.
const share::Limits& TheLimits();
share::UsageFile& TheLedger();

// Needs the lock.
Card CardOf(CUdevice device);

// One line on stderr.
__attribute__((format(printf, 1, 2))) void Say(const char* format, ...);

// Set while this thread runs a hook. A driver that calls its own exports must not be charged twice.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool in_hook = false;

// The frame of a hook: it runs `body`, which makes the original call by `forward`.
template <class Forward, class Body>
CUresult Intercept(Forward forward, Body body) {
  if (in_hook) return forward();
  in_hook = true;
  CUresult result = CUDA_ERROR_NOT_PERMITTED;
  if (OpenContainer(Need::kToHold)) {
    result = body(forward);
  } else if (!TheLimits().enforces) {
    result = forward();
  }
  in_hook = false;
  return result;
}

// A callable of any type, which must outlive this. It keeps each hook's logic out of templates.
class Call {
 public:
  template <class Function>
  Call(const Function& function)
      : function_(&function), run_([](const void* it) { return (*static_cast<const Function*>(it))(); }) {}

  CUresult operator()() const { return run_(function_); }

 private:
  const void* function_;
  CUresult (*run_)(const void*);
};

// Runs `record` under the Lock if `result` is a success, and passes the result on.
template <class Record>
CUresult Afterwards(CUresult result, Record record) {
  if (result != CUDA_SUCCESS) return result;
  const Lock lock;
  record();
  return result;
}

// For a caller that has the Lock.
inline CUresult WithoutLock(const Call& call) {
  const Unlocked unlocked;
  return call();
}

}  // namespace gpuslice::limiter

// Defines the hook `function`. `body` is an expression that gives its result, in which `forward()` calls the
// driver's. NOLINTBEGIN(bugprone-macro-parentheses): the two lists bring their own.
#define HOOK(function, parameters, arguments, body)                                                          \
  extern "C" CUresult function parameters {                                                                  \
    using namespace gpuslice::limiter;                                                                       \
    return Intercept([&] { return DRIVER(function) arguments; }, [&](const Call& forward) { return body; }); \
  }
// NOLINTEND(bugprone-macro-parentheses)
