#include <fmt/format.h>
#include <malloc.h>

#include <fstream>
#include <iostream>

#include "agent/compute/gate_trial.h"
#include "agent/devices/nvml_helper.h"
#include "agent/devices/offered_cards.h"
#include "agent/limits/canary_checks.h"
#include "agent/limits/share_files.h"
#include "agent/main_loop.h"
#include "base/flags.h"
#include "base/programs.h"
#include "base/text.h"
#include "base/threads.h"

namespace gpuslice::agent {
namespace {

int ListCards(const Settings& settings) {
  const Result<Discovery> found = DiscoverCards(settings.discovery);
  if (!found) {
    std::cerr << kAgentProgram << ": " << Printable(found.error().Text()) << '\n';
    return 1;
  }
  for (const Card& card : found->cards) {
    std::cout << Printable(Describe(card)) << (IsExcluded(card, settings.choices) ? ", excluded\n" : "\n");
  }
  for (const Card& card : found->left_out) std::cout << Printable(DescribeLeftOut(card)) << '\n';
  Node node{.cards = found->cards};
  MergeLinks(found->links, {}, node);
  for (std::size_t a = 0; a < node.cards.size(); ++a) {
    std::vector<std::string> facts;
    if (node.cards[a].numa_node >= 0) facts.push_back(fmt::format("NUMA node {}", node.cards[a].numa_node));
    for (std::size_t b = 0; b < node.cards.size(); ++b) {
      if (const Link link = LinkBetween(node, a, b); link != Link())
        facts.push_back(fmt::format("{} to {}", ToString(link), node.cards[b].index));
    }
    if (!facts.empty())
      std::cout << fmt::format("links of card {}: {}\n", IndexOf(node.cards[a]), Join(facts, ", "));
  }
  return 0;
}

int ListUsage(const std::string& folder) {
  const auto size = [](std::uint64_t bytes) { return ToString(Bytes(static_cast<std::int64_t>(bytes))); };
  for (const std::string& uid : ConfinedPods(folder)) {
    for (const CardUsage& card : UsageOf(folder, uid)) {
      std::cout << Printable(
                       fmt::format("pod {}, container {}, {}: {} share {}, used {}, peak {}, refusals {}",
                                   uid, card.container, card.card, card.is_enforced ? "enforced" : "observed",
                                   ToString(card.share), size(card.usage.used), size(card.usage.peak),
                                   card.usage.refusals))
                << (card.usage.is_estimated
                        ? "; contexts are estimated, because NVML does not list the process\n"
                        : "\n");
    }
  }
  return 0;
}

int ReportAsCanary(const Settings& settings) {
  std::ofstream file(settings.canary_report);
  if (file && file << WriteCanaryReport(CheckOwnContainer(settings.discovery)) << std::flush) return 0;
  std::cerr << kAgentProgram << ": cannot write " << Printable(settings.canary_report) << '\n';
  return 1;
}

int Main(int argc, const char* const* argv) {
  if (argc == 3 && argv[1] == kNvmlHelperFlag) RunNvmlHelper(argv[2]);
  const auto settings = ReadSettings(argc, argv);
  if (!settings) return settings.error();
  if (settings->list_cards) return ListCards(*settings);
  if (settings->list_usage) return ListUsage(settings->limits.folder);
  if (!settings->canary_report.empty()) return ReportAsCanary(*settings);
  if (!settings->gate_trial.empty()) {
    const Result<> ran = RunGateTrial(settings->gate_trial);
    return ran ? 0 : RefuseSettings(kAgentProgram, ran.error().Text());
  }
  auto config = kube::LoadConfig(kube::DaemonSources(settings->kubeconfig));
  if (!config) return RefuseSettings(kAgentProgram, config.error().Text());
  BlockSignals();
  // With a heap for each of gRPC's threads, memory creeps up as each heap meets its own worst moment.
  mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread so far.
  return RunAgent(*settings, std::move(*config));
}

}  // namespace
}  // namespace gpuslice::agent

int main(int argc, char** argv) { return gpuslice::agent::Main(argc, argv); }
