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

bool WaitForShutdown(Duration patience) {
  const sigset_t signals = ShutdownSignals();
  const timespec timeout{.tv_sec = patience.count() / 1000, .tv_nsec = patience.count() % 1000 * 1'000'000};
  return sigtimedwait(&signals, nullptr, &timeout) > 0;
}

}  // namespace gpuslice
