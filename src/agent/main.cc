#include <format>
#include <iostream>

#include "agent/node_publisher.h"
#include "agent/program.h"
#include "agent/service.h"
#include "base/flags.h"
#include "base/text.h"
#include "base/threads.h"
#include "http/server.h"

namespace gpuslice::agent {
namespace {

using namespace std::chrono_literals;

std::string Describe(const Card& card) {
  return std::format("card {}: {}, {} bytes ({}), /dev/nvidia{}, {}", card.index, card.id, card.size.count(),
                     ToString(card.size), card.minor, card.model);
}

int ListCards(const DiscoveryOptions& options) {
  const Result<Discovery> found = DiscoverCards(options);
  if (!found) {
    std::cerr << kProgram << ": " << Printable(found.error()) << '\n';
    return 1;
  }
  for (const Card& card : found->cards) std::cout << Printable(Describe(card)) << '\n';
  for (const std::string& line : found->left_out) std::cout << Printable(line) << '\n';
  return 0;
}

// /healthz and /readyz. The agent works without them, so a port that is taken only draws a warning.
class Health {
 public:
  explicit Health(const Settings& settings) {
    if (settings.health_port == 0) return;
    server_ = http::Server::Start({.address = settings.health_address, .port = settings.health_port},
                                  [this](const http::Request& request, const http::Respond& respond) {
                                    respond(Answer(request.path));
                                  });
    if (!server_) log::Warn(server_.error() + "; going on without /readyz, which --health-port can move");
  }

  void Set(std::string why_not_ready) {
    const std::scoped_lock lock(mutex_);
    why_not_ready_ = std::move(why_not_ready);
  }

 private:
  http::Response Answer(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    if (path == "/healthz") return http::Readiness("");
    if (path == "/readyz") return http::Readiness(why_not_ready_);
    return {.status = 404, .body = "the routes are /healthz and /readyz\n"};
  }

  std::mutex mutex_;
  std::string why_not_ready_ = "starting";
  Result<std::unique_ptr<http::Server>> server_;
};

// Returns none if the agent is told to stop first.
std::optional<Discovery> WaitForCards(const Settings& settings, NodePublisher& publisher, Health& health) {
  log::RecurringProblem trouble("the driver works now");
  while (true) {
    Result<Discovery> found = DiscoverCards(settings.discovery);
    if (found) {
      trouble.Clear();
      return std::move(*found);
    }
    trouble.Report("not ready, and trying again every 2 s: " + found.error());
    health.Set(found.error());
    publisher.Publish(
        {.name = settings.node_name, .unit = settings.unit, .has_agent = true, .fault = found.error()});
    if (WaitForShutdown(2s)) return std::nullopt;
  }
}

int Serve(const Settings& settings, kube::Config config) {
  const auto login = std::make_shared<kube::Login>(std::move(config));
  Health health(settings);
  NodePublisher publisher(login, settings.node_name);
  const std::optional<Discovery> found = WaitForCards(settings, publisher, health);
  if (!found) return 0;
  for (const Card& card : found->cards) log::Info(Describe(card));
  for (const std::string& line : found->left_out) log::Warn(line);

  const Node node{
      .name = settings.node_name, .cards = found->cards, .unit = settings.unit, .has_agent = true};
  auto offers = OffersFor(node);
  if (!offers) return RefuseSettings(kProgram, offers.error());
  publisher.Publish(node);
  // Once the kubelet offers the resources, pods are placed by whatever record the node has, so ours goes
  // first. An API server that is down does not hold registration up for long: the kubelet may need it to
  // restart pods.
  for (const Time limit = Clock::now() + 2s; !publisher.WhyNotPublished().empty() && Clock::now() < limit;) {
    if (WaitForShutdown(10ms)) return 0;
  }
  Service service(settings, login, node, std::move(*offers));
  while (true) {
    health.Set(service.Tend().error_or(publisher.WhyNotPublished()));
    if (WaitForShutdown(100ms)) return 0;
  }
}

int Main(int argc, const char* const* argv) {
  const auto settings = ReadSettings(argc, argv);
  if (!settings) return settings.error();
  if (settings->list_cards) return ListCards(settings->discovery);
  auto config = kube::LoadConfig(kube::DaemonSources(settings->kubeconfig));
  if (!config) return RefuseSettings(kProgram, config.error());
  BlockSignals();
  return Serve(*settings, std::move(*config));
}

}  // namespace
}  // namespace gpuslice::agent

int main(int argc, char** argv) { return gpuslice::agent::Main(argc, argv); }
