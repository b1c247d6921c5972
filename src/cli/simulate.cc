#include "cli/simulate.h"

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

#include "base/files.h"
#include "base/text.h"
#include "cli/note.h"
#include "cli/study_report.h"
#include "cluster/ledger_sources.h"
#include "placement/score/policies.h"
#include "simulate/inputs.h"
#include "simulate/manifests.h"
#include "simulate/plot.h"

namespace gpuslice::cli {
namespace {

using simulate::Protocol;

constexpr const char* kSimulate = "kubectl gpuslice simulate";

// Silent for a short run. On a terminal it keeps to one line.
class Progress {
 public:
  void Show(double done) {
    if (Clock::now() < next_) return;
    next_ = Clock::now() + std::chrono::seconds(on_terminal_ ? 1 : 5);
    std::cerr << fmt::format("Simulating: {:.0f}% done{}", 100 * done, on_terminal_ ? '\r' : '\n');
  }

  void Clear() const {
    if (on_terminal_) std::cerr << "\033[K";
  }

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  Time next_ = Clock::now() + std::chrono::seconds(1);
};

Result<std::vector<std::string>> PoliciesOf(const SimulateOptions& options) {
  std::vector<std::string> policies;
  for (const std::string& name : SplitList(Lowercase(Join(options.policies, ",")))) {
    if (!simulate::IsPolicy(name)) {
      return InvalidError("--policy takes adaptive, pack, spread, fgd, bestfit or gpushare, not \"" + name +
                          "\"");
    }
    if (!std::ranges::contains(policies, name)) policies.push_back(name);
  }
  if (policies.empty()) policies.emplace_back(kDefaultPolicy);
  return policies;
}

Result<simulate::Plan> PlanOf(const SimulateOptions& options) {
  if (options.pods.empty())
    return InvalidError("there are no pods to place", "give --pods, with a CSV file or manifests");
  simulate::Plan plan{.steers_other_pods = options.other_pods == "steered",
                      .first_seed = static_cast<unsigned>(options.seed),
                      .runs = static_cast<unsigned>(options.runs)};
  if (options.arrivals != "file")
    plan.protocol = options.arrivals == "churn" ? Protocol::kChurn : Protocol::kShuffled;
  if (options.departures && plan.protocol != Protocol::kFileOrder) {
    return InvalidError("--departures follows the file's times, so it needs the file's order",
                        "for random ones, give --arrivals churn alone");
  }
  return PoliciesOf(options).transform([&](std::vector<std::string> policies) {
    plan.policies = std::move(policies);
    return plan;
  });
}

Result<simulate::Workload> ReadLiveCluster(const ClusterChoice& choice) {
  const auto connection = Connect(choice);
  if (!connection) return std::unexpected(connection.error());
  Ledger ledger;
  const cluster::WithLedger with_ledger = cluster::Unguarded(ledger);
  std::map<std::string, simulate::Machine> machines;
  const auto keep = [&](const Json& object, const Node& node) {
    machines[node.name] = simulate::ReadMachine(object);
  };
  for (const cluster::LedgerSource& source :
       {cluster::NodeSource(with_ledger, keep), cluster::PodSource(with_ledger)}) {
    const auto loaded = cluster::Load(*connection->client, source, kPageTimeout);
    if (!loaded) return std::unexpected(kube::ErrorOf(loaded.error()));
  }
  if (const auto loaded = cluster::LoadClaimsIfNamed(*connection->client, ledger, kPageTimeout); !loaded)
    return std::unexpected(kube::ErrorOf(loaded.error()));
  simulate::Workload workload;
  if (const auto loaded =
          cluster::Load(*connection->client, cluster::WithdrawalSource(with_ledger), kPageTimeout);
      !loaded) {
    workload.notes.push_back("cards that an unhealthy-gpu ConfigMap closes are taken to be open: " +
                             kube::Describe(loaded.error()));
  }
  for (const Node* node : ledger.Nodes()) {
    workload.machines.emplace_back(std::move(machines.at(node->name))).node = *node;
    for (const Pod* pod : ledger.PodsOn(node->name)) workload.running.push_back(*pod);
  }
  return workload;
}

Result<simulate::Workload> WorkloadOf(const ClusterChoice& cluster, const SimulateOptions& options) {
  Result<simulate::Workload> base;
  if (options.live || options.nodes.empty()) base = ReadLiveCluster(cluster);
  if (!base) {
    return std::unexpected(
        base.error().Within("cannot read the cluster's nodes, for which --nodes can stand in: "));
  }
  const Result<> read = simulate::ReadWorkload({.nodes = options.nodes,
                                                .pods = options.pods,
                                                .quotas = options.quotas,
                                                .timed = options.departures,
                                                .lends = options.borrowing == "on"},
                                               *base);
  for (const std::string& note : base->notes) Note(note);
  for (const Error& mistake : base->mistakes) Fail("simulate", mistake.Text());
  if (!read) return std::unexpected(read.error());
  return base;
}

Result<> WritePlot(const std::string& path, const simulate::Study& study) {
  std::ofstream file(path);
  file << simulate::Plot(study) << std::flush;
  if (file) return {};
  return FailedError("cannot write " + path + ": " + ErrnoText(errno), "give --plot another path");
}

}  // namespace

void AddSimulateFlags(Flags& flags, SimulateOptions& options) {
  flags.Texts("--nodes", options.nodes,
              "CSV file of nodes, or Node manifests. Default: the cluster's, with their pods.");
  flags.Switch("--live", options.live, "Use the cluster's nodes as well as --nodes.");
  flags.Texts("-f,--pods", options.pods, "CSV file of pods, or manifests; - is standard input.");
  flags.Texts("--quotas", options.quotas, "ResourceQuota manifests, for the pods' namespaces.");
  flags.Choice("--borrowing", options.borrowing, {"on", "off"}, "off takes every quota for a hard cap.");
  flags.Texts("--policy", options.policies,
              "adaptive (the default), pack or spread, or the baseline fgd, bestfit or gpushare. Several "
              "make a table.");
  flags.Switch("--departures", options.departures,
               "A pod leaves before the first arrival whose creation_time reaches its deletion_time.");
  flags.Choice("--arrivals", options.arrivals, {"file", "shuffled", "churn"},
               "file: each pod once, in order. shuffled: at random, up to 130% of the GPUs. churn: at "
               "random, while others leave.");
  flags.Choice("--other-pods", options.other_pods, {"steered", "stock"},
               "Whether the policy places pods that ask for no GPU, or a stock kube-scheduler does.");
  flags.Number("--seed", options.seed, 0, 1'000'000'000, "Of the first run's random choices.");
  flags.Number("--runs", options.runs, 1, 1000, "How many seeds to take the mean of.");
  flags.Choice("-o,--output", options.output, {"table", "json"}, "json has each pod's node and cards too.");
  flags.Text("--plot", options.plot, "Write an SVG of allocation against arrivals to this file.");
}

int RunSimulate(const ClusterChoice& cluster, const SimulateOptions& options) {
  const Result<simulate::Plan> plan = PlanOf(options);
  if (!plan) return RefuseSettings(kSimulate, plan.error().Text());
  const Result<> done = WorkloadOf(cluster, options).and_then([&](const simulate::Workload& workload) {
    Progress progress;
    const auto study = simulate::Conduct(workload, *plan, [&](double part) { progress.Show(part); });
    progress.Clear();
    return study
        .and_then([&](const simulate::Study& found) {
          std::cout << (options.output == "json" ? StudyJson(found) : StudyTable(found, options.departures))
                    << std::flush;
          return options.plot.empty() ? Result<>() : WritePlot(options.plot, found);
        })
        .and_then([&]() -> Result<> {
          if (workload.mistakes.empty()) return {};
          return InvalidError(fmt::format("the figures leave out {} with a mistake",
                                          Counted(workload.mistakes.size(), "object")));
        });
  });
  return done ? 0 : Fail("simulate", done.error().Text());
}

}  // namespace gpuslice::cli
