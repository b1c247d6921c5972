// The gate on launches. A card runs one process's kernels at a time, and a library can delay only work that
// has not been submitted. So the agent shares a card's time by closing the gates of containers that are
// ahead.
#include "limiter/launches.h"

#include "limiter/captures.h"
#include "limiter/contexts.h"
#include "limiter/control.h"
#include "limiter/freestanding/waiting.h"
#include "limiter/in_flight.h"

namespace gpuslice::limiter {
namespace {

using share::Gate;

// A kernel can spin until a peer's is launched, so every wait ends. The agent opens a gate well before that.
constexpr std::uint64_t kLongestWaitAtGate = 5 * share::kSecond;
constexpr std::uint64_t kLongestWaitForOwnWork = share::kSecond;

constinit std::atomic<std::uint64_t> contexts_ended = 0;  // Their handles are used again.

CUcontext ThreadsContext() {
  CUcontext context = nullptr;
  DRIVER(cuCtxGetCurrent)(&context);
  return context;
}

Card CardOfLaunch() {
  if (TheLimits().count == 1) return 0;
  struct Known {
    CUcontext context;
    std::uint64_t as_of;
    Card card;
  };
  [[gnu::tls_model("initial-exec")]] static constinit thread_local Known last{.card = kNoCard};
  CUcontext context = ThreadsContext();
  if (const std::uint64_t ended = contexts_ended.load(std::memory_order_relaxed);
      context != last.context || ended != last.as_of) {
    const Lock lock;
    last = {.context = context, .as_of = ended, .card = CurrentContext().card};
  }
  return last.card;
}

void WaitForTurn(const Stream& stream, Activity& activity) {
  const std::atomic<Gate>& word = TheControl().gate;
  const std::uint64_t started = share::Now();
  bool is_shown_waiting = false;
  for (bool polls = false;; polls = true) {
    const Gate gate = word;
    if (gate < Gate::kBounded || !IsAgentAlive()) break;
    const Backlog backlog = BacklogOf(stream, polls);
    const bool waits_for_own_work = gate == Gate::kBounded ? backlog.is_full : !backlog.is_empty;
    const bool is_closed = gate == Gate::kClosed;
    if (!is_closed && !waits_for_own_work) break;
    if (share::Now() - started > (gate == Gate::kBounded ? kLongestWaitForOwnWork : kLongestWaitAtGate))
      break;
    if (backlog.is_empty && !std::exchange(is_shown_waiting, true)) ++activity.waiting;
    ++activity.pulse;
    if (polls || is_closed)
      share::SleepWhile(word, gate, backlog.is_empty ? 20 * share::kMillisecond : 500 * share::kMicrosecond);
  }
  if (is_shown_waiting) --activity.waiting;
}

[[gnu::noinline]] CUresult LaunchAndFollow(const Call& forward, const Stream& stream, Activity& activity) {
  // A launch that is captured runs nothing.
  if (!IsAgentAlive() || (IsPausedForCapture() && IsCapturing(stream.handle))) return forward();
  WaitForTurn(stream, activity);
  const CUresult result = forward();
  if (result == CUDA_SUCCESS) FollowLaunch(stream);
  return result;
}

CUstream StreamIn(const CUlaunchConfig* config) { return config != nullptr ? config->hStream : nullptr; }

}  // namespace

CUresult Launch(const Call& forward, CUstream stream) {
  const Gate gate = TheControl().gate.load(std::memory_order_relaxed);
  if (gate == Gate::kOff) return forward();
  const Card card = CardOfLaunch();
  Activity* activity = ActivityOn(card);
  if (activity == nullptr) return forward();
  // The agent looks only for a change, so a count that two threads lose does no harm.
  activity->launches.store(activity->launches.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  if (gate == Gate::kOpen) return forward();
  return LaunchAndFollow(forward, {.card = card, .context = ThreadsContext(), .handle = stream}, *activity);
}

void BeforeContextEnds() {
  ++contexts_ended;
  ForgetLaunches();
}

}  // namespace gpuslice::limiter

// NOLINTBEGIN(readability-identifier-naming,bugprone-macro-parentheses): NVIDIA's names, and lists of them.
#define LAUNCH_HOOKS(function, parameters, arguments, stream)    \
  HOOK(function, parameters, arguments, Launch(forward, stream)) \
  HOOK(function##_ptsz, parameters, arguments, Launch(forward, PerThread(stream)))

LAUNCH_HOOKS(cuLaunchKernel,
             (CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX,
              unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
              void** kernelParams, void** extra),
             (f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes, hStream,
              kernelParams, extra),
             hStream)
LAUNCH_HOOKS(cuLaunchCooperativeKernel,
             (CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX,
              unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
              void** kernelParams),
             (f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes, hStream,
              kernelParams),
             hStream)
LAUNCH_HOOKS(cuLaunchKernelEx,
             (const CUlaunchConfig* config, CUfunction f, void** kernelParams, void** extra),
             (config, f, kernelParams, extra), StreamIn(config))
// NOLINTEND(readability-identifier-naming,bugprone-macro-parentheses)
