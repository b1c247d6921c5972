#include "base/flags.h"
#include "base/log.h"
#include "base/threads.h"
#include "base/version.h"
#include "scheduler/routes.h"
#include "scheduler/waker.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr const char* kProgram = "gpuslice-scheduler";

int Serve(const http::Options& options, kube::Config config) {
  const auto login = std::make_shared<kube::Login>(std::move(config));
  Books books(TightestFit());
  const Follower follower(login, books);
  kube::Client client(login);
  Binder binder(books, client);
  Waker waker(books, client);
  const Routes routes(books, binder, follower);
  const auto server = http::Server::Start(options, std::bind_front(&Routes::Handle, &routes));
  if (!server) {
    log::Error(server.error() + "; stop what is listening there, or change --port (PORT) or --address");
    return 1;
  }
  log::Info(std::string(kProgram) + " " + std::string(Version()) + " is listening on " + options.address +
            ":" + std::to_string(options.port));
  while (!WaitForShutdown(100ms)) {
    waker.Tick();
    binder.Audit();
  }
  log::Info("finishing the calls in flight");
  (*server)->Drain(20);
  (*server)->Stop();
  client.Stop();
  return 0;
}

int Main(int argc, const char* const* argv) {
  // A filter call with 5,000 whole nodes is about 100 MiB.
  http::Options options{
      .address = "127.0.0.1", .port = 32766, .threads = 2, .body_limit = std::size_t{256} << 20};
  std::string kubeconfig;
  std::string log_level = "info";
  Flags flags(kProgram, "Places pods on GPUs card by card, as an extender of kube-scheduler.");
  flags.Text("--address", options.address, "IP address to listen on. Whoever can reach it can bind pods.");
  flags.Number("--port", options.port, 1, 65535, "Port to listen on.", "PORT");
  flags.Text("--kubeconfig", kubeconfig,
             "Kubeconfig file. Default: those in KUBECONFIG, else the pod's service account.");
  flags.Text("--log-level", log_level, "debug, info, warn or error.", "LOG_LEVEL");
  if (const auto status = flags.Parse(argc, argv)) return *status;

  auto config =
      log::Start(log_level).and_then([&] { return kube::LoadConfig(kube::DaemonSources(kubeconfig)); });
  if (!config) return RefuseSettings(kProgram, config.error());
  BlockSignals();
  return Serve(options, std::move(*config));
}

}  // namespace
}  // namespace gpuslice::scheduler

int main(int argc, char** argv) { return gpuslice::scheduler::Main(argc, argv); }
