// An extender that decides nothing, to measure gpuslice-scheduler against. It passes every node, gives each
// the same score, and binds the pod as it is told. It reads the request and writes the reply as ours does.
#include <numeric>

#include "base/flags.h"
#include "base/threads.h"
#include "http/server.h"
#include "scheduler/extender/protocol.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

void Answer(kube::Client& client, const http::Request& request, const http::Respond& respond) {
  const auto reply = [respond](std::string body) {
    respond({.content_type = "application/json", .body = std::move(body)});
  };
  const Result<Json> document = request.body.and_then(ParseJson);
  if (const auto args = document.and_then(ReadExtenderArgs)) {
    if (request.path.ends_with("/prioritize")) {
      reply(WriteScores(args->nodes, std::vector<int>(args->nodes.size())));
      return;
    }
    FilterResult result{.passed = std::vector<std::size_t>(args->nodes.size())};
    std::ranges::iota(result.passed, std::size_t{0});
    reply(WriteFilterResult(*args, result));
  } else if (const auto order = document.and_then(ReadBindOrder)) {
    client.Send(kube::BindPod(order->pod, order->node, {}, 10s), [reply](const kube::Reply& bound) {
      reply(WriteBindOutcome(bound ? Result<>() : std::unexpected(kube::ErrorOf(bound.error()))));
    });
  } else {
    respond({.body = "ok\n"});
  }
}

int Main(int argc, const char* const* argv) {
  int port = 32766;
  Flags flags("idle_extender", "An extender that decides nothing.");
  flags.Number("--port", port, 1, 65535, "Port to listen on.");
  if (const auto status = flags.Parse(argc, argv)) return *status;
  auto config = kube::LoadConfig(kube::DaemonSources(""));
  if (!config) return RefuseSettings("idle_extender", config.error().Text());
  BlockSignals();
  kube::Client client(std::make_shared<kube::Login>(std::move(*config)));
  const auto server =
      http::Server::Start({.address = "127.0.0.1", .port = port, .threads = 2, .body_limit = 1U << 28},
                          std::bind_front(Answer, std::ref(client)));
  if (!server) return RefuseSettings("idle_extender", server.error().Text());
  while (!WaitForShutdown(1h)) continue;
  (*server)->Stop();
  client.Stop();
  return 0;
}

}  // namespace
}  // namespace gpuslice::scheduler

int main(int argc, char** argv) { return gpuslice::scheduler::Main(argc, argv); }
