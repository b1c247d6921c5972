#include "base/threads.h"

#include <csignal>

namespace gpuslice {
namespace {

sigset_t ShutdownSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

}  // namespace

Thread Repeat(Duration pause, std::function<void()> step) {
  return Thread([pause, step = std::move(step)](const std::stop_token& stop) {
    step();
    while (Sleep(stop, pause)) step();
  });
}

void BlockSignals() {
  sigset_t signals = ShutdownSignals();
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

#ifdef GPUSLICE_PLUGIN_ONLY
// macOS has no sigtimedwait. The plugin waits only briefly, so it can look afterwards.
bool WaitForShutdown(Duration patience) {
  Sleep({}, patience);
  sigset_t pending;
  sigpending(&pending);
  if (sigismember(&pending, SIGINT) != 1 && sigismember(&pending, SIGTERM) != 1) return false;
  const sigset_t signals = ShutdownSignals();
  int taken = 0;
  return sigwait(&signals, &taken) == 0;
}
#else
bool WaitForShutdown(Duration patience) {
  const sigset_t signals = ShutdownSignals();
  const timespec timeout{.tv_sec = patience.count() / 1000, .tv_nsec = patience.count() % 1000 * 1'000'000};
  return sigtimedwait(&signals, nullptr, &timeout) > 0;
}
#endif

}  // namespace gpuslice
