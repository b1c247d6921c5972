#include <fmt/format.h>

#include "base/programs.h"
#include "base/text.h"
#include "base/threads.h"
#include "base/url.h"
#include "base/version.h"
#include "http/health.h"
#include "report/web/page.h"
#include "scheduler/autoscaling/leftovers.h"
#include "scheduler/extender/extender.h"
#include "webhook/webhook.h"

namespace gpuslice::scheduler {
namespace {

using namespace std::chrono_literals;

struct Settings {
  std::string address = "127.0.0.1";
  int port = 32766;
  std::string health_address = "127.0.0.1";
  int health_port = 0;
  std::string status_address = "127.0.0.1";
  int status_port = report::kDefaultPagePort;
  int shutdown_delay_seconds = 0;
  std::string policy = kDefaultPolicy;
  std::string preemption = "on";
  std::string defragment = "report";
  std::string node_pools;
  std::string scale_down_guard = "on";
  bool removes_leftovers = false;
  AutoscalingOptions autoscaling;
  std::string scheduler_lease;
  Options options;
  bool webhook_only = false;
  webhook::Settings webhook;
};

Preemption ModeNamed(const std::string& name) {
  if (name == "on") return Preemption::kOn;
  return name == "off" ? Preemption::kOff : Preemption::kReport;
}

Result<> CompleteAutoscaling(Settings& settings) {
  if (!settings.autoscaling.is_on && !settings.node_pools.empty())
    return InvalidError("--node-pools has no effect alone", "add --autoscaling");
  settings.autoscaling.guards_nodes = settings.scale_down_guard == "on";
  return ParsePools(settings.node_pools).transform([&](std::vector<Pool> pools) {
    settings.autoscaling.pools = std::move(pools);
  });
}

int RemoveLeftovers(kube::Config config) {
  kube::Client client(std::make_shared<kube::Login>(std::move(config)));
  const Result<> removed = RemoveAutoscalingLeftovers(client);
  if (removed) log::Info("no placeholder pod or scale-down guard is left");
  if (!removed)
    log::Error("cannot remove the placeholder pods and scale-down guards: " + removed.error().Text());
  return removed ? 0 : 1;
}

Result<> CompleteOptions(Settings& settings) {
  Options& options = settings.options;
  options.preemption = ModeNamed(settings.preemption);
  options.defragmentation = ModeNamed(settings.defragment);
  return kube::RefInFlag("--scheduler-lease", settings.scheduler_lease).transform([&](kube::Ref lease) {
    options.scheduler_lease = std::move(lease);
  });
}

void RunUntilShutdown(const Settings& settings, std::optional<Extender>& extender,
                      const std::vector<std::unique_ptr<http::Server>>& servers) {
  if (extender) {
    log::Info(fmt::format("{} {} is listening on {}:{}", kSchedulerProgram, Version(),
                          HostInUrl(settings.address), settings.port));
  }
  if (webhook::IsOn(settings.webhook)) {
    log::Info(fmt::format("the webhook is listening on {}:{}", HostInUrl(settings.webhook.address),
                          settings.webhook.port));
  }
  while (!WaitForShutdown(100ms)) {
    if (extender) extender->Tick();
  }
  WaitForShutdown(std::chrono::seconds(settings.shutdown_delay_seconds));
  log::Info("finishing the calls in flight");
  for (const auto& server : servers) server->Drain(20);
}

int Serve(const Settings& settings, kube::Config config) {
  const auto login = std::make_shared<kube::Login>(std::move(config));
  std::vector<std::unique_ptr<http::Server>> servers;
  std::optional<webhook::Webhook> hook;
  std::optional<Extender> extender;
  if (webhook::IsOn(settings.webhook)) hook.emplace(settings.webhook, login);
  if (!settings.webhook_only)
    extender.emplace(login, PolicyNamed(settings.policy), settings.options, settings.autoscaling);

  const auto keep = [&](Result<std::unique_ptr<http::Server>> server, std::string_view flags) {
    if (!server)
      log::Error(fmt::format("{}; stop what is listening there, or change {}", server.error().Text(), flags));
    if (server && *server) servers.push_back(std::move(*server));
    return server.has_value();
  };
  const auto why_not_ready = [&] {
    return FirstOf({extender ? extender->WhyNotReady() : "", hook ? hook->WhyNotReady() : ""});
  };
  const auto scrape = [&](const http::Request&, const http::Respond& respond) {
    respond(extender ? extender->Scrape() : http::Metrics("webhook", why_not_ready().empty()).Reply());
  };
  const bool listening =
      (!extender || keep(extender->Listen(settings.address, settings.port), "--port (PORT) or --address")) &&
      (!hook || keep(hook->Listen(), "--webhook-port or --webhook-address")) &&
      keep(http::ServeProbes(settings.health_address, settings.health_port, why_not_ready,
                             {{http::kMetricsRoute, scrape}}),
           "--health-port or --health-address");
  if (listening && extender && settings.status_port != 0) {
    // Pods matter more than the page, so its port being taken stops nothing.
    if (auto page = extender->ServePage(settings.status_address, settings.status_port)) {
      servers.push_back(std::move(*page));
    } else {
      log::Warn(page.error().Text() + "; going on without the status page, which --status-port can move");
    }
  }
  if (listening) RunUntilShutdown(settings, extender, servers);
  // The servers are destroyed last, because a bind that the extender gives up on still answers through one.
  for (const auto& server : servers) server->Stop();
  return listening ? 0 : 1;
}

int Main(int argc, const char* const* argv) {
  Settings settings;
  std::string kubeconfig;
  std::string log_level = "info";
  Flags flags(kSchedulerProgram,
              "Places pods on GPUs card by card, as an extender of kube-scheduler, and prepares them as an "
              "admission webhook.");
  flags.Text("--address", settings.address, "IP address to listen on. Whoever can reach it can bind pods.");
  flags.Number("--port", settings.port, 1, 65535, "Port to listen on.", "PORT");
  flags.Text("--kubeconfig", kubeconfig,
             "Kubeconfig file. Default: those in KUBECONFIG, else the pod's service account.");
  flags.Text(
      "--policy", settings.policy,
      "Which node and card a pod gets: adaptive, which learns to pack the pods that come; pack; or spread.");
  flags.Choice("--preemption", settings.preemption, {"on", "report", "off"},
               "Whether less important pods are evicted for one that no card can take.");
  flags.Choice("--defragment", settings.defragment, {"on", "report", "off"},
               "Whether running pods are moved to other cards, so that a pod that fits no card can start.");
  flags.Number("--moves-per-hour", settings.options.moves_per_hour, 1, 100'000,
               "How many pods are moved in an hour at most, after the first 16.");
  flags.Switch("--autoscaling", settings.autoscaling.is_on,
               "Have Cluster Autoscaler or Karpenter add nodes for the pods that fit no card.");
  flags.Text(
      "--node-pools", settings.node_pools,
      "The pools that can grow, as a list in YAML or JSON. Default: one pool of all nodes with cards.");
  flags.Text("--placeholder-namespace", settings.autoscaling.ns,
             "Where the pods that ask for nodes are created. Default: that of the kubeconfig's context.");
  flags.Choice("--scale-down-guard", settings.scale_down_guard, {"on", "off"},
               "With --autoscaling, keep a node from being removed while its GPU pods fit nowhere else.");
  flags.Switch("--remove-autoscaling-leftovers", settings.removes_leftovers,
               "Remove every placeholder pod and scale-down guard, and exit.");
  flags.Number(
      "--keep-room-percent", settings.options.keep_percent, 0, 100,
      "Room that frees up is kept for waiting pods that ask for this much of all GPU memory. 0 keeps none.");
  flags.Length("--keep-room-after", settings.options.keep_from_equals_after,
               "After this wait, room is kept from pods of the same priority too.");
  flags.Length("--keep-room-for", settings.options.keep_for,
               "The longest that room is kept for one pod at a time.");
  flags.Length("--group-timeout", settings.options.gang_timeout,
               "How long a group may hold cards while too few of its pods have them. It is then evicted.");
  flags.Text("--scheduler-lease", settings.scheduler_lease,
             "NAMESPACE/NAME of kube-scheduler's Lease. Where several instances serve ResourceClaims or ask "
             "for nodes, only the one on the leader's host must act on pods that wait.");
  flags.Text("--log-level", log_level, "debug, info, warn or error.", "LOG_LEVEL");
  flags.Text("--health-address", settings.health_address,
             "IP address of a second /healthz, /readyz and /metrics, for callers that must not reach bind.");
  flags.Number("--health-port", settings.health_port, 0, 65535, "Their port. 0 turns them off.");
  flags.Text("--status-address", settings.status_address,
             "IP address of the status page. Whoever can reach it sees every GPU pod's name.");
  flags.Number("--status-port", settings.status_port, 0, 65535, "Its port. 0 turns it off.");
  flags.Number("--shutdown-delay", settings.shutdown_delay_seconds, 0, 60,
               "Seconds to keep serving after SIGTERM, while a Service stops sending calls.");
  flags.Switch("--webhook-only", settings.webhook_only, "Run the webhook without the extender.");
  webhook::AddFlags(flags, settings.webhook);
  if (const auto status = flags.Parse(argc, argv)) return *status;
  if (!PolicyNamed(settings.policy)) {
    return RefuseSettings(kSchedulerProgram,
                          "--policy takes adaptive, pack or spread, not \"" + settings.policy + "\"");
  }
  if (settings.webhook_only && !webhook::IsOn(settings.webhook)) {
    return RefuseSettings(
        kSchedulerProgram,
        "--webhook-only needs a certificate; give --webhook-cert and --webhook-key, or --webhook-secret");
  }

  auto config = log::Start(log_level)
                    .and_then([&] { return CompleteOptions(settings); })
                    .and_then([&] { return CompleteAutoscaling(settings); })
                    .and_then([&] { return webhook::Complete(settings.webhook); })
                    .and_then([&] { return kube::LoadConfig(kube::DaemonSources(kubeconfig)); });
  if (!config) return RefuseSettings(kSchedulerProgram, config.error().Text());
  if (settings.removes_leftovers) return RemoveLeftovers(std::move(*config));
  settings.autoscaling.ns = FirstOf({settings.autoscaling.ns, config->ns});
  BlockSignals();
  return Serve(settings, std::move(*config));
}

}  // namespace
}  // namespace gpuslice::scheduler

int main(int argc, char** argv) { return gpuslice::scheduler::Main(argc, argv); }
