// Keeps a simulated card busy, for the demo, the tests and the benchmarks. It needs only glibc and the
// stand-in.
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <print>
#include <random>
#include <thread>
#include <utility>

#include "limiter/freestanding/nvidia.h"
#include "simgpu/program_options.h"

namespace {

using Steady = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr const char* kUsage =
    "Usage: busy [kernel=1000] [batch=1] [graph=0] [pause=0] [processes=1] [card=0] [group=0 rank=0 "
    "ranks=0]\n"
    "Launches batches of kernels until it is ended, and prints each second how much of the card it has got.\n"
    "  kernel: the microseconds of each      graph=1: a batch is one graph\n"
    "  pause: wait for each batch, print its latency, and then rest for about this many milliseconds\n"
    "  ranks: end each batch with a collective of that many programs\n";

struct Load {
  std::uint32_t kernel = 1000;
  std::uint32_t batch = 1;
  std::uint32_t graph = 0;
  std::uint32_t pause = 0;
  std::uint32_t processes = 1;
  std::uint32_t card = 0;
  std::uint32_t group = 0;
  std::uint32_t rank = 0;
  std::uint32_t ranks = 0;
};

bool ReadLoad(const std::vector<std::string>& words, Load& load) {
  const std::map<std::string, std::uint32_t*> fields = {
      {"kernel", &load.kernel}, {"batch", &load.batch},         {"graph", &load.graph},
      {"pause", &load.pause},   {"processes", &load.processes}, {"card", &load.card},
      {"group", &load.group},   {"rank", &load.rank},           {"ranks", &load.ranks}};
  std::map<std::string, std::string> options;
  for (const auto& [name, field] : fields) options[name] = std::to_string(*field);
  if (!gpuslice::simgpu::ReadWords(words, options)) return false;
  for (const auto& [name, text] : options) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), *fields.at(name));
    if (error != std::errc() || *end != '\0') return false;
  }
  return load.kernel > 0 && load.batch > 0 && load.processes > 0 && load.processes <= 32;
}

void Check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuGetErrorName(result, &name);
  std::println("cannot run: {}", name);
  std::fflush(stdout);
  _exit(1);
}

class Launcher {
 public:
  explicit Launcher(const Load& load) : load_(load) {
    CUcontext context = nullptr;
    CUmodule module = nullptr;
    Check(cuInit(0));
    Check(cuDevicePrimaryCtxRetain(&context, static_cast<CUdevice>(load.card)));
    Check(cuCtxSetCurrent(context));
    Check(cuStreamCreate(&stream_, 0));
    Check(cuModuleLoadData(&module, "any image"));
    Check(cuModuleGetFunction(&kernel_, module, "work"));
    Check(cuModuleGetFunction(&collective_, module, "simgpu_collective"));
    if (load.graph == 0) return;
    CUgraph graph = nullptr;
    Check(cuStreamBeginCapture_v2(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
    LaunchBatch();
    Check(cuStreamEndCapture(stream_, &graph));
    Check(cuGraphInstantiateWithFlags(&graph_, graph, 0));
  }

  void LaunchBatch() {
    if (graph_ != nullptr) {
      Check(cuGraphLaunch(graph_, stream_));
      return;
    }
    for (std::uint32_t i = 0; i < load_.batch; ++i) Launch(kernel_, load_.kernel);
    if (load_.ranks > 0) Launch(collective_, 1);
  }

  void Wait() const { Check(cuStreamSynchronize(stream_)); }

 private:
  void Launch(CUfunction function, std::uint32_t microseconds) {
    std::array<void*, 4> arguments = {&microseconds, &load_.group, &load_.rank, &load_.ranks};
    Check(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream_, arguments.data(), nullptr));
  }

  Load load_;
  CUstream stream_ = nullptr;
  CUfunction kernel_ = nullptr;
  CUfunction collective_ = nullptr;
  CUgraphExec graph_ = nullptr;
};

// Once its queue is full, it launches work as fast as the card runs it.
[[noreturn]] void KeepQueueFull(const Load& load, bool reports) {
  Launcher launcher(load);
  Steady::time_point since = Steady::now();
  bool is_full = false;
  for (double launched = 0;; launched += load.batch * (load.kernel / 1000.0)) {
    launcher.LaunchBatch();
    const Milliseconds elapsed = Steady::now() - since;
    if (!reports || elapsed < std::chrono::seconds(1)) continue;
    if (std::exchange(is_full, true))
      std::println("got {:.0f}% of the card", 100 * launched * load.processes / elapsed.count());
    std::fflush(stdout);
    since = Steady::now();
    launched = 0;
  }
}

[[noreturn]] void ServeRequests(const Load& load) {
  Launcher launcher(load);
  // Random, so that requests do not fall in step with a neighbour's kernels.
  std::minstd_rand random(static_cast<unsigned>(getpid()));
  std::uniform_real_distribution<double> pause(0.5 * load.pause, 1.5 * load.pause);
  while (true) {
    const Steady::time_point started = Steady::now();
    launcher.LaunchBatch();
    launcher.Wait();
    std::println("took {:.3f} ms", Milliseconds(Steady::now() - started).count());
    std::fflush(stdout);
    std::this_thread::sleep_for(Milliseconds(pause(random)));
  }
}

}  // namespace

int main(int argc, char** argv) {
  Load load;
  if (!ReadLoad({argv + 1, argv + argc}, load)) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  // A container's first process ignores the signals that it has no handler for.
  for (const int ending : {SIGTERM, SIGINT}) std::signal(ending, [](int) { _exit(0); });
  bool is_first = true;
  for (std::uint32_t i = 1; i < load.processes && is_first; ++i) is_first = fork() != 0;
  if (!is_first) prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (load.pause > 0) ServeRequests(load);
  KeepQueueFull(load, is_first);
}
