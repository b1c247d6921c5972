#include <format>
#include <iostream>

#include "agent/monitor.h"
#include "agent/node_publisher.h"
#include "agent/program.h"
#include "agent/service.h"
#include "base/flags.h"
#include "base/text.h"
#include "base/threads.h"
#include "base/version.h"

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

int ListUsage(const std::string& folder) {
  const auto size = [](std::uint64_t bytes) { return ToString(Bytes(static_cast<std::int64_t>(bytes))); };
  for (const std::string& uid : ConfinedPods(folder)) {
    for (const CardUsage& card : UsageOf(folder, uid)) {
      std::cout << Printable(
                       std::format("pod {}, container {}, {}: {} share {}, used {}, peak {}, refusals {}",
                                   uid, card.container, card.card, card.is_enforced ? "enforced" : "observed",
                                   ToString(card.share), size(card.usage.used), size(card.usage.peak),
                                   card.usage.refusals))
                << '\n';
    }
  }
  return 0;
}

Node NodeWith(const Settings& settings, const Monitor& monitor, std::vector<Card> cards) {
  return {.name = settings.node_name,
          .cards = std::move(cards),
          .units = settings.units,
          .has_agent = true,
          .spellings = settings.spellings,
          .agent_version = std::string(Version()),
          .agent_address = monitor.Address()};
}

// An API server that is down must not hold registration up for long: the kubelet may need it to restart pods.
constexpr Duration kPatienceAtStart = 2s;

// Returns false if the agent is told to stop first.
bool WaitBriefly(const std::function<bool()>& is_done) {
  for (const Time limit = Clock::now() + kPatienceAtStart; !is_done() && Clock::now() < limit;) {
    if (WaitForShutdown(10ms)) return false;
  }
  return true;
}

// How the agent finds the pod in Allocate has not been shown to work on older ones.
Result<> CheckKubelet(const std::string& version) {
  const std::vector<std::string> parts = Split(version, '.');
  if (parts.size() < 2 || parts[0] != "v1" || ParseInteger(parts[1]).value_or(23) >= 23) return {};
  return std::unexpected("this node's kubelet is " + version +
                         ", and gpuslice needs 1.23 or later; upgrade it");
}

Result<Inheritance> TakeOver(const Settings& settings, const std::shared_ptr<kube::Login>& login,
                             const Node& node) {
  kube::Client client(login);
  auto list =
      kube::ListAs<NodePod>(client, kube::PodsOnNode(node.name), kPatienceAtStart, NodePodReader(node));
  std::optional<Pods> pods;
  if (list) pods = ByUid(std::move(*list));
  return Inherit(ReadCheckpoint(settings.device_plugin_folder).value_or(Checkpoint{}), pods, node);
}

// Returns none if the agent is told to stop first.
std::optional<Discovery> WaitForCards(const Settings& settings, NodePublisher& publisher, Monitor& monitor) {
  log::RecurringProblem trouble("the driver works now");
  while (true) {
    Result<Discovery> found = DiscoverCards(settings.discovery);
    if (found) {
      trouble.Clear();
      return std::move(*found);
    }
    trouble.Report("not ready, and trying again every 2 s: " + found.error());
    monitor.SetWhyNotReady(found.error());
    Node node = NodeWith(settings, monitor, {});
    node.fault = found.error();
    publisher.Publish({.node = std::move(node)});
    if (WaitForShutdown(2s)) return std::nullopt;
  }
}

int Serve(const Settings& settings, kube::Config config) {
  const auto login = std::make_shared<kube::Login>(std::move(config));
  Monitor monitor(settings);
  NodePublisher publisher(login, settings.node_name);
  const std::optional<Discovery> found = WaitForCards(settings, publisher, monitor);
  if (!found) return 0;
  for (const Card& card : found->cards) log::Info(Describe(card));
  for (const std::string& line : found->left_out) log::Warn(line);

  const Node node = NodeWith(settings, monitor, found->cards);
  if (!WaitBriefly([&] { return publisher.Seen().has_value(); })) return 0;
  auto offers = CheckKubelet(publisher.Seen().value_or(SeenNode{}).kubelet_version)
                    .and_then([&] { return TakeOver(settings, login, node); })
                    .transform([&](const Inheritance& inheritance) {
                      return OffersFor(node, settings.sharers_per_card, inheritance);
                    });
  if (!offers) return RefuseSettings(kProgram, offers.error());
  // Once the kubelet offers the resources, pods are placed by whatever record the node has, so ours goes
  // first.
  publisher.Publish(PublicationOf(node, settings.sharers_per_card, offers->oversized));
  if (!WaitBriefly([&] { return publisher.WhyNotPublished().empty(); })) return 0;
  const auto state = std::make_shared<NodeState>(node);
  Service service(settings, login, publisher, *state, std::move(*offers));
  if (!WaitBriefly([&] { return service.KnowsNamespaces(); })) return 0;
  monitor.Show(state);
  while (true) {
    monitor.SetWhyNotReady(service.Tend().error_or(publisher.WhyNotPublished()));
    if (WaitForShutdown(100ms)) return 0;
  }
}

int Main(int argc, const char* const* argv) {
  const auto settings = ReadSettings(argc, argv);
  if (!settings) return settings.error();
  if (settings->list_cards) return ListCards(settings->discovery);
  if (settings->list_usage) return ListUsage(settings->confinement.folder);
  auto config = kube::LoadConfig(kube::DaemonSources(settings->kubeconfig));
  if (!config) return RefuseSettings(kProgram, config.error());
  BlockSignals();
  return Serve(*settings, std::move(*config));
}

}  // namespace
}  // namespace gpuslice::agent

int main(int argc, char** argv) { return gpuslice::agent::Main(argc, argv); }
