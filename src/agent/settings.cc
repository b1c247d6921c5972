#include "agent/settings.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "agent/program.h"
#include "base/flags.h"
#include "base/log.h"
#include "base/text.h"
#include "model/quantity.h"
#include "simgpu/spec.h"

namespace gpuslice::agent {
namespace {

// The flags that need more reading than CLI11 gives them.
struct Typed {
  std::string unit = "GiB";
  std::string reserve = "0";
  std::string unified_size = "0";
  std::string simulate;
  std::string uuid_prefix = simgpu::kDefaultUuidPrefix;
  std::string log_level = "info";
};

Result<> ReadSize(const std::string& flag, const std::string& text, Bytes& size) {
  const auto parsed = ParseSize(Trim(text));
  if (!parsed) {
    return std::unexpected(flag + " takes a size with its unit, such as 512Mi or 2Gi, not \"" + text + "\"");
  }
  size = *parsed;
  return {};
}

Result<> Simulate(const Typed& typed, DiscoveryOptions& discovery) {
  const auto cards = simgpu::ParseCards(typed.simulate);
  if (!cards) return std::unexpected("--simulate: " + cards.error());
  if (cards->empty()) return std::unexpected("--simulate names no card; write one such as T4:16Gi");
  if (!discovery.library.empty()) {
    return std::unexpected("--simulate and --nvml-library each choose the library; give one");
  }
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
  if (typed.uuid_prefix.empty() || typed.uuid_prefix.size() > 64 ||
      !std::ranges::all_of(typed.uuid_prefix, is_plain)) {
    return std::unexpected(
        "--simulate-uuid-prefix takes 1 to 64 letters, digits and dashes, such as GPU-node2-");
  }
  std::error_code error;
  discovery.library = std::filesystem::read_symlink("/proc/self/exe", error).parent_path().parent_path() /
                      "lib/simgpu/libnvidia-ml.so.1";
  if (!std::filesystem::exists(discovery.library, error)) {
    return std::unexpected("--simulate needs " + discovery.library + "; keep the lib folder beside bin");
  }
  // NOLINTBEGIN(concurrency-mt-unsafe): no thread has started.
  setenv(simgpu::kCardsVariable, typed.simulate.c_str(), 1);
  setenv(simgpu::kUuidPrefixVariable, typed.uuid_prefix.c_str(), 1);
  // NOLINTEND(concurrency-mt-unsafe)
  return {};
}

Result<> Complete(const Typed& typed, bool simulated, Settings& settings) {
  const auto unit = ParseMemoryUnit(Trim(typed.unit));
  if (!unit) return std::unexpected("--memory-unit is GiB or MiB, not \"" + typed.unit + "\"");
  settings.unit = *unit;
  settings.node_name = Trim(settings.node_name);
  return log::Start(typed.log_level)
      .and_then([&] { return ReadSize("--reserve-memory", typed.reserve, settings.discovery.reserve); })
      .and_then([&] {
        return ReadSize("--unified-memory-size", typed.unified_size, settings.discovery.unified_size);
      })
      .and_then([&] { return simulated ? Simulate(typed, settings.discovery) : Result<>(); })
      .and_then([&]() -> Result<> {
        if (!settings.node_name.empty() || settings.list_cards) return {};
        return std::unexpected(
            "the node's name is not set; set NODE_NAME or --node-name to what kubectl get nodes shows");
      });
}

}  // namespace

std::expected<Settings, int> ReadSettings(int argc, const char* const* argv) {
  Settings settings;
  Typed typed;
  Flags flags(
      kProgram,
      "Offers this node's GPUs to Kubernetes, and gives each container the card that it was booked on.");
  flags.Text("--node-name", settings.node_name, "This node's name in the cluster.", "NODE_NAME");
  flags.Text("--kubeconfig", settings.kubeconfig,
             "Kubeconfig file. Default: those in KUBECONFIG, else the pod's service account.");
  flags.Text("--memory-unit", typed.unit, "What one of aliyun.com/gpu-mem stands for: GiB or MiB.");
  flags.Text("--reserve-memory", typed.reserve, "Memory to hold back on each card, such as 512Mi.");
  flags.Text("--unified-memory-size", typed.unified_size,
             "Size of cards that do not report their memory. 0 leaves them out.");
  flags.Text("--nvml-library", settings.discovery.library,
             "Path of libnvidia-ml.so.1, where the loader does not find it.");
  flags.Text("--simulate", typed.simulate,
             "Use a stand-in driver with these cards, such as T4:16Gi,L4:24Gi.");
  flags.Text("--simulate-uuid-prefix", typed.uuid_prefix, "Start of simulated cards' UUIDs.");
  flags.Switch("--list-cards", settings.list_cards,
               "Print the cards that would be offered, and exit. Needs no cluster.");
  flags.Text("--device-plugin-dir", settings.device_plugin_folder,
             "The kubelet's folder for device plugins.");
  flags.Text("--pod-resources-socket", settings.pod_resources_socket, "The kubelet's PodResources socket.");
  flags.Number("--allocate-timeout", settings.allocate_seconds, 1, 60,
               "Seconds to keep trying before a pod fails admission.");
  flags.Text("--health-address", settings.health_address, "IP address of /healthz and /readyz.");
  flags.Number("--health-port", settings.health_port, 0, 65535, "Their port. 0 turns them off.");
  flags.Text("--log-level", typed.log_level, "debug, info, warn or error.", "LOG_LEVEL");
  if (const auto status = flags.Parse(argc, argv)) return std::unexpected(*status);
  if (const Result<> complete = Complete(typed, flags.Given("--simulate"), settings); !complete) {
    return std::unexpected(RefuseSettings(kProgram, complete.error()));
  }
  return settings;
}

}  // namespace gpuslice::agent
