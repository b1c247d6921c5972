#include "cli/simulate.h"

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

#include "base/files.h"
#include "base/text.h"
#include "cli/live_workload.h"
#include "cli/note.h"
#include "cli/study_report.h"
#include "placement/score/policies.h"
#include "simulate/inputs.h"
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
  if (options.pods.empty() && !options.live_pods) {
    return InvalidError("there are no pods to place",
                        "give --pods, with a CSV file or manifests, or --live-pods");
  }
  if (options.live_pods && options.departures)
    return InvalidError("the cluster's pods have no deletion times", "leave --departures or --live-pods out");
  if (options.node_types.empty() && !options.minimize.empty())
    return InvalidError("--minimize chooses among types of node", "give --node-types");
  if (!options.node_types.empty() &&
      (options.arrivals != "file" || SplitList(Join(options.policies, ",")).size() > 1)) {
    return InvalidError("--node-types finds a fleet for one policy and the pods as they are given",
                        "give at most one --policy, and leave --arrivals out");
  }
  simulate::Plan plan{.steers_other_pods = options.other_pods == "steered",
                      .defragments = options.defragment,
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

Result<simulate::Workload> WorkloadOf(const ClusterChoice& cluster, const SimulateOptions& options) {
  Result<simulate::Workload> base;
  const bool with_nodes = options.live || (options.nodes.empty() && options.node_types.empty());
  if (with_nodes || options.live_pods) base = ReadLiveWorkload(cluster, with_nodes, options.live_pods);
  if (!base && options.live_pods)
    return std::unexpected(base.error().Within("cannot read the cluster's pods: "));
  if (!base) {
    return std::unexpected(
        base.error().Within("cannot read the cluster's nodes, for which --nodes can stand in: "));
  }
  const Result<> read = simulate::ReadWorkload({.nodes = options.nodes,
                                                .node_types = options.node_types,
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

Result<std::optional<simulate::Fleet>> AddFleet(const SimulateOptions& options, const simulate::Plan& plan,
                                                simulate::Workload& workload, Progress& progress) {
  if (workload.node_types.empty()) return std::nullopt;
  const bool has_prices = workload.node_types.front().price.has_value();
  if (options.minimize == "price" && !has_prices)
    return InvalidError("the types of node have no prices", "add the column price, or give --minimize nodes");
  return simulate::AddBestFleet(
      workload, has_prices && options.minimize != "nodes" ? simulate::Goal::kPrice : simulate::Goal::kNodes,
      {.policy = plan.policies.front(),
       .steers_other_pods = plan.steers_other_pods,
       .seed = plan.first_seed,
       .defragments = plan.defragments},
      [&](double part) { progress.Show(part); });
}

Result<simulate::Study> StudyOf(const SimulateOptions& options, const simulate::Plan& plan,
                                simulate::Workload& workload) {
  Progress progress;
  Result<simulate::Study> study =
      AddFleet(options, plan, workload, progress).and_then([&](const auto& fleet) {
        Result<simulate::Study> conducted =
            simulate::RunStudy(workload, plan, [&](double part) { progress.Show(part); });
        if (conducted) conducted->fleet = fleet;
        return conducted;
      });
  progress.Clear();
  return study;
}

// What the figures do not cover.
Result<> CheckWhole(const simulate::Workload& workload, const simulate::Study& study) {
  if (study.fleet && !study.fleet->left_out.empty()) {
    return InvalidError(
        "the fleet leaves out the pods that no type of node holds: " + FirstFew(study.fleet->left_out, 10),
        "add a type that holds them");
  }
  if (workload.mistakes.empty()) return {};
  return InvalidError(
      fmt::format("the figures leave out {} with a mistake", Counted(workload.mistakes.size(), "object")));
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
  flags.Switch(
      "--live-pods", options.live_pods,
      "Place the cluster's GPU pods: those that wait or, where its nodes are not used, all of them.");
  flags.Texts(
      "--node-types", options.node_types,
      "Nodes that can be bought, as for --nodes, with a column price. It finds the best fleet for the pods.");
  flags.Choice("--minimize", options.minimize, {"price", "nodes"},
               "What that fleet has least of. Default: price, if there are prices.");
  flags.Switch("--defragment", options.defragment,
               "Move pods to other cards, so that a pod that fits no card can start.");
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
  const Result<> done = WorkloadOf(cluster, options).and_then([&](simulate::Workload workload) {
    return StudyOf(options, *plan, workload).and_then([&](const simulate::Study& found) {
      std::cout << (options.output == "json" ? StudyJson(found) : StudyTable(found, options.departures))
                << std::flush;
      return (options.plot.empty() ? Result<>() : WritePlot(options.plot, found)).and_then([&] {
        return CheckWhole(workload, found);
      });
    });
  });
  return done ? 0 : Fail("simulate", done.error().Text());
}

}  // namespace gpuslice::cli
