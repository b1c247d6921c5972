#include "agent/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "agent/gpushare_command.h"
#include "api/options.h"
#include "api/pod.h"
#include "base/files.h"
#include "base/flags.h"
#include "base/log.h"
#include "base/programs.h"
#include "base/text.h"
#include "model/quantity.h"
#include "simgpu/link_layouts.h"
#include "simgpu/spec.h"

namespace gpuslice::agent {
namespace {

// The flags that need more reading than CLI11 gives them.
struct Typed {
  std::string spellings = "aliyun";
  std::string unit = "GiB";
  int memory_factor = 1;
  std::string card_size = "usable";
  std::string strategy = "envvar";
  std::string runtime_mode = "detect";
  // A pod's own /dev and /run say nothing of the host's.
  std::string host_root = Environment("KUBERNETES_SERVICE_HOST").empty() ? "/" : "";
  std::string memory_limit = "enforce";
  std::string compute_limit = "observe";
  std::string context = "auto";
  std::string reserve = "0";
  std::string excluded;
  std::string ignored_xids;
  std::string unified_size = "0";
  std::string simulate;
  std::string links;
  std::string on_demand;
  std::string uuid_prefix = simgpu::kDefaultUuidPrefix;
  std::string log_level = "info";
};

std::string InLibFolder(const std::string& file) {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "lib" / file;
}

Result<> ReadSize(const std::string& flag, const std::string& text, Bytes& size) {
  const auto parsed = ParseSize(Trim(text));
  if (!parsed) {
    return InvalidError(flag + " takes a size with its unit, such as 512Mi or 2Gi, not \"" + text + "\"");
  }
  size = *parsed;
  return {};
}

Result<> Simulate(const Typed& typed, DiscoveryOptions& discovery) {
  const auto cards = simgpu::ParseCards(typed.simulate);
  if (!cards) return std::unexpected(cards.error().Within("--simulate: "));
  if (cards->empty()) return InvalidError("--simulate names no card", "write one such as T4:16Gi");
  const std::string links = Lowercase(Trim(typed.links));
  if (const auto layout = simgpu::ParseLinkLayout(links, cards->size()); !layout)
    return std::unexpected(layout.error().Within("--simulate-links: "));
  if (!discovery.library.empty()) {
    return InvalidError("--simulate and --nvml-library each choose the library", "give one");
  }
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
  if (typed.uuid_prefix.empty() || typed.uuid_prefix.size() > 64 ||
      !std::ranges::all_of(typed.uuid_prefix, is_plain)) {
    return InvalidError(
        "--simulate-uuid-prefix takes 1 to 64 letters, digits and dashes, such as GPU-node2-");
  }
  std::error_code error;
  discovery.library = InLibFolder("simgpu/libnvidia-ml.so.1");
  if (!std::filesystem::exists(discovery.library, error)) {
    return InvalidError("--simulate needs " + discovery.library, "keep the lib folder beside bin");
  }
  // NOLINTBEGIN(concurrency-mt-unsafe): no thread has started.
  setenv(simgpu::kCardsVariable, typed.simulate.c_str(), 1);
  setenv(simgpu::kUuidPrefixVariable, typed.uuid_prefix.c_str(), 1);
  setenv(simgpu::kLinksVariable, links.c_str(), 1);
  // NOLINTEND(concurrency-mt-unsafe)
  return {};
}

Result<> CompleteDelivery(const Typed& typed, Settings& settings) {
  const auto strategy = ParseStrategy(typed.strategy);
  if (!strategy) return std::unexpected(strategy.error());
  DeliveryOptions& delivery = settings.delivery;
  delivery.strategy = *strategy;
  if (!delivery.driver_root.empty() && !delivery.driver_root.starts_with('/')) {
    return InvalidError("--driver-root takes a path on the host that starts with /, not \"" +
                        delivery.driver_root + "\"");
  }
  while (delivery.driver_root.ends_with('/')) delivery.driver_root.pop_back();
  settings.discovery.driver_root = delivery.driver_root;
  if (*strategy == DeliveryOptions::Strategy::kDeviceNodes && delivery.driver_root.empty()) {
    return InvalidError(
        "device-nodes mounts the driver's folder into containers",
        "set --driver-root to the one that has its lib64 and bin, such as GKE's /home/kubernetes/bin/nvidia");
  }
  if (Split(delivery.cdi_kind, '/').size() != 2 ||
      delivery.cdi_kind.find_first_of("=, ") != std::string::npos) {
    return InvalidError("--cdi-kind takes a vendor and a class, such as nvidia.com/gpu, not \"" +
                        delivery.cdi_kind + "\"");
  }
  return {};
}

Result<> CompleteRuntime(const Typed& typed, RuntimeOptions& runtime) {
  if (!typed.host_root.empty() && !typed.host_root.starts_with('/'))
    return InvalidError("--host-root takes a path that starts with /, not \"" + typed.host_root + "\"");
  return ParseRuntimeMode(typed.runtime_mode).transform([&](RuntimeMode mode) {
    runtime = {.mode = mode,
               .host_root = typed.host_root,
               .agent_is_without_cdi = Environment(kVisibleDevices) == "all"};
  });
}

Result<> CompleteLimitOptions(const Typed& typed, LimitOptions& limits) {
  for (const auto& [flag, text, mode] :
       {std::tuple("--memory-limit", typed.memory_limit, &limits.mode),
        std::tuple("--compute-limit", typed.compute_limit, &limits.compute_mode)}) {
    const std::optional<Enforcement> parsed = ParseEnforcement(text);
    if (!parsed) return InvalidError(fmt::format(R"({} is enforce, observe or off, not "{}")", flag, text));
    *mode = *parsed;
  }
  limits.library = InLibFolder(share::kLibraryFile);
  if (!limits.folder.starts_with('/')) {
    return InvalidError("--state-dir takes a path on the host that starts with /, not \"" + limits.folder +
                        "\"");
  }
  if (EqualsIgnoreCase(Trim(typed.context), "auto")) return {};
  return ReadSize("--context-memory", typed.context, limits.context.emplace()).and_then([&]() -> Result<> {
    if (limits.context <= GiB(64)) return {};
    return InvalidError("--context-memory is what one CUDA context takes, which is under 1Gi",
                        "give at most 64Gi");
  });
}

Result<> CompleteCards(const Typed& typed, Settings& settings) {
  auto excluded = ReadExcluded(typed.excluded);
  if (!excluded) return std::unexpected(excluded.error().Within("--exclude-cards "));
  settings.choices.excluded = std::move(*excluded);
  auto on_demand = ReadOnDemand(typed.on_demand);
  if (!on_demand) return std::unexpected(on_demand.error().Within("--mig-on-demand "));
  settings.discovery.on_demand = settings.choices.on_demand = std::move(*on_demand);
  settings.choices.reserve = settings.discovery.reserve;
  for (const std::string& entry : SplitWords(typed.ignored_xids)) {
    const std::int64_t xid = ParseInteger(entry).value_or(-1);
    if (xid < 0)
      return InvalidError("--ignore-xids takes a list of numbers, such as 94,119, not \"" + entry + "\"");
    settings.ignored_xids.insert(static_cast<std::uint64_t>(xid));
  }
  return {};
}

Result<> Complete(const Typed& typed, bool simulated, Settings& settings) {
  const auto unit = ParseMemoryUnit(Trim(typed.unit));
  if (!unit) return InvalidError("--memory-unit is GiB or MiB, not \"" + typed.unit + "\"");
  settings.units = {.gpushare = *unit, .volcano_mebibytes = typed.memory_factor};
  settings.discovery.counts_total = EqualsIgnoreCase(Trim(typed.card_size), "total");
  if (!settings.discovery.counts_total && !EqualsIgnoreCase(Trim(typed.card_size), "usable")) {
    return InvalidError("--card-size is usable or total, not \"" + typed.card_size + "\"");
  }
  if (!simulated && !typed.links.empty())
    return InvalidError("--simulate-links needs --simulate", "give both");
  auto spellings = ParseSpellings(typed.spellings);
  if (!spellings) return std::unexpected(spellings.error());
  settings.spellings = std::move(*spellings);
  settings.node_name = Trim(settings.node_name);
  settings.limits.node = settings.node_name;
  return log::Start(typed.log_level)
      .and_then([&] { return ReadSize("--reserve-memory", typed.reserve, settings.discovery.reserve); })
      .and_then([&] {
        return ReadSize("--unified-memory-size", typed.unified_size, settings.discovery.unified_size);
      })
      .and_then([&] { return CompleteCards(typed, settings); })
      .and_then([&] { return CompleteDelivery(typed, settings); })
      .and_then([&] { return CompleteRuntime(typed, settings.delivery.runtime); })
      .and_then([&] { return CompleteLimitOptions(typed, settings.limits); })
      .transform([&] { settings.discovery.context = settings.limits.context; })
      .and_then([&] { return simulated ? Simulate(typed, settings.discovery) : Result<>(); })
      .and_then([&]() -> Result<> {
        if (!settings.node_name.empty() || settings.list_cards || settings.list_usage ||
            !settings.canary_report.empty() || !settings.gate_trial.empty())
          return {};
        return InvalidError("the node's name is not set",
                            "set NODE_NAME or --node-name to what kubectl get nodes shows");
      });
}

}  // namespace

std::expected<Settings, int> ReadSettings(int argc, const char* const* argv) {
  Settings settings;
  Typed typed;
  Flags flags(
      kAgentProgram,
      "Offers this node's GPUs to Kubernetes, and gives each container the card that it was booked on.");
  flags.Text("--node-name", settings.node_name, "This node's name in the cluster.", "NODE_NAME");
  flags.Text("--pod", settings.pod,
             "Its own pod, as NAMESPACE/NAME. Users who may not list pods find its metrics by it.");
  flags.Text("--kubeconfig", settings.kubeconfig,
             "Kubeconfig file. Default: those in KUBECONFIG, else the pod's service account.");
  flags.Text("--spellings", typed.spellings,
             "Whose resources to offer besides ours: a list of aliyun, volcano, volcano-vgpu and hami.");
  flags.Text("--memory-unit", typed.unit, "What one of aliyun.com/gpu-mem stands for: GiB or MiB.");
  flags.Number("--gpu-memory-factor", typed.memory_factor, 1, 1024,
               "The MiB that one of volcano.sh/gpu-memory or vgpu-memory stands for.", "GPU_MEMORY_FACTOR");
  flags.Number("--device-split-count", settings.sharers_per_card, 1, 256,
               "How many of nvidia.com/gpu and volcano.sh/vgpu-number to offer for each card.");
  flags.Text(
      "--device-list-strategy", typed.strategy,
      "How a card reaches its container: envvar, volume-mounts, cdi-cri, cdi-annotations or device-nodes.");
  flags.Text("--nvidia-runtime-mode", typed.runtime_mode,
             "The mode of NVIDIA's container runtime on this node: cdi, auto, legacy or detect.");
  flags.Text("--host-root", typed.host_root,
             "The folder under which the agent sees the host's /dev, /run/nvidia and /var/run/cdi.");
  flags.Text("--cdi-kind", settings.delivery.cdi_kind,
             "The vendor and class of the node's CDI specification.");
  flags.Text("--driver-root", settings.delivery.driver_root,
             "The host folder that the driver is installed in, where that is not /.");
  flags.Text("--card-size", typed.card_size,
             "usable leaves out the driver's own reserve; total offers it too, as gpushare does.");
  flags.Text("--memory-limit", typed.memory_limit,
             "enforce holds containers to their shares, observe only counts, and off does neither.");
  flags.Text(
      "--compute-limit", typed.compute_limit,
      "enforce shares a busy card's time by the compute shares, observe only counts, and off does neither.");
  flags.Switch("--allow-opt-out", settings.limits.allows_opt_out, "Let a pod ask for observe or off.");
  flags.Text(
      "--context-memory", typed.context,
      "What a CUDA context is charged until NVML gives the process's real use. auto follows the card.");
  flags.Switch("--ignore-managed-memory", settings.limits.ignores_managed,
               "Neither charge nor refuse managed memory, which programs use to go beyond a card's size.");
  flags.Text("--state-dir", settings.limits.folder,
             "Host folder for the files that hold containers to their shares, and for the records of claims "
             "and MIG instances.");
  flags.Switch("--list-usage", settings.list_usage,
               "Print each container's use, peak and refusals, and exit. Needs no cluster.");
  flags.Text("--reserve-memory", typed.reserve, "Memory to hold back on each card, such as 512Mi.");
  flags.Text("--exclude-cards", typed.excluded, "Indexes or UUIDs of cards to leave to another plugin.");
  flags.Text("--mig-on-demand", typed.on_demand,
             "Indexes or UUIDs of cards, or all. While one is in MIG mode, pods get instances that are "
             "created for them.");
  flags.Number("--max-pods-per-card", settings.choices.most_pods, 0, 256,
               "The most pods on one card. 0 sets no cap.");
  flags.Switch("--subtract-foreign-memory", settings.subtracts_foreign,
               "Do not offer memory that processes outside gpuslice hold.");
  flags.Number("--recovery-seconds", settings.recovery_seconds, 1, 86400,
               "How long a card must be without a fault to return. It doubles for one that flaps.");
  flags.Text("--ignore-xids", typed.ignored_xids,
             "Xids to take no notice of. The driver's own demand for a reset still counts.");
  flags.Text("--unified-memory-size", typed.unified_size,
             "Size of cards that do not report their memory. 0 leaves them out.");
  flags.Text("--nvml-library", settings.discovery.library,
             "Path of libnvidia-ml.so.1, where the loader does not find it.");
  flags.Text("--simulate", typed.simulate,
             "Use a stand-in driver with these cards, such as T4:16Gi,L4:24Gi.");
  flags.Text("--simulate-links", typed.links, "How the simulated cards are linked: dgx1, nvswitch or pairs.");
  flags.Text("--simulate-uuid-prefix", typed.uuid_prefix, "Start of simulated cards' UUIDs.");
  flags.Switch("--list-cards", settings.list_cards,
               "Print the cards that would be offered, and exit. Needs no cluster.");
  flags.Text("--canary-report", settings.canary_report,
             "In a GPU container: write its cards and a trial of its memory limit to this file, and exit.");
  flags.Repeated(
      "--gate", settings.gate_trial,
      "FOLDER:PERCENT[:critical|:observe]. Only share the time of the programs that load the limiter "
      "from such folders. Needs no cluster.");
  flags.Text("--device-plugin-dir", settings.device_plugin_folder,
             "The kubelet's folder for device plugins.");
  flags.Text("--pod-resources-socket", settings.pod_resources_socket, "The kubelet's PodResources socket.");
  flags.Switch("--dra", settings.serves_claims, "Serve ResourceClaims too, as the DRA driver gpuslice.io.");
  flags.Text("--plugin-registry-dir", settings.plugin_registry_folder,
             "With --dra, the kubelet's folder for the sockets of plugins.");
  flags.Text("--cdi-dir", settings.cdi_folder,
             "With --dra, a folder from which the container engine reads CDI specifications.");
  flags.Number("--allocate-timeout", settings.allocate_seconds, 1, 60,
               "Seconds to keep trying before a pod fails admission.");
  flags.Text("--health-address", settings.health_address,
             "IP address of /healthz, /readyz, /metrics and /usage.");
  flags.Number("--health-port", settings.health_port, 0, 65535, "Their port. 0 turns them off.");
  flags.Text("--log-level", typed.log_level, "debug, info, warn or error.", "LOG_LEVEL");
  const CommandLine line = TranslateGpushareCommand({argv, static_cast<std::size_t>(argc)});
  std::vector<const char*> arguments(line.arguments.size());
  std::ranges::transform(line.arguments, arguments.begin(),
                         [](const std::string& text) { return text.c_str(); });
  if (const auto status = flags.Parse(static_cast<int>(arguments.size()), arguments.data()))
    return std::unexpected(*status);
  if (const Result<> complete = Complete(typed, flags.Given("--simulate"), settings); !complete) {
    return std::unexpected(RefuseSettings(kAgentProgram, complete.error().Text()));
  }
  for (const std::string& warning : line.warnings) log::Warn(warning);
  return settings;
}

}  // namespace gpuslice::agent
