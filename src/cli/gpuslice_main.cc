#include <array>
#include <iostream>

#include "base/version.h"
#include "cli/complete.h"
#include "cli/cordon.h"
#include "cli/dashboard.h"
#include "cli/defragment.h"
#include "cli/doctor.h"
#include "cli/drain.h"
#include "cli/explain.h"
#include "cli/inspect.h"
#include "cli/report.h"
#include "cli/resize.h"
#include "cli/simulate.h"
#include "cli/status.h"
#include "cli/top.h"

namespace gpuslice::cli {
namespace {

// Returns what runs the command if it was chosen.
template <class Options>
std::function<std::optional<int>()> AddCommand(Flags& flags, const ClusterChoice& cluster, const char* name,
                                               const char* description, void (*add_flags)(Flags&, Options&),
                                               int (*run)(const ClusterChoice&, const Options&)) {
  const auto options = std::make_shared<Options>();
  const auto command = std::make_shared<Flags>(flags.Command(name, description));
  add_flags(*command, *options);
  return
      [=, &cluster] { return command->WasChosen() ? std::optional(run(cluster, *options)) : std::nullopt; };
}

int Main(std::vector<std::string> words) {
  ClusterChoice cluster;
  Flags flags("kubectl-gpuslice", "Shows how a cluster's GPUs are shared, and why a pod waits.");
  AddClusterFlags(flags, cluster);
  AddNamespaceFlags(flags, cluster);
  const std::vector commands = {
      AddCommand(flags, cluster, "status", kStatusDescription, AddStatusFlags, RunStatus),
      AddCommand(flags, cluster, "explain", kExplainDescription, AddExplainFlags, RunExplain),
      AddCommand(flags, cluster, "top", kTopDescription, AddTopFlags, RunTop),
      AddCommand(flags, cluster, "report", kReportDescription, AddReportFlags, RunReport),
      AddCommand(flags, cluster, "doctor", kDoctorDescription, AddDoctorFlags, RunDoctor),
      AddCommand(flags, cluster, "dashboard", kDashboardDescription, AddDashboardFlags, RunDashboard),
      AddCommand(flags, cluster, "resize", kResizeDescription, AddResizeFlags, RunResize),
      AddCommand(flags, cluster, "cordon", kCordonDescription, AddCordonFlags, RunCordon),
      AddCommand(flags, cluster, "uncordon", kUncordonDescription, AddUncordonFlags, RunUncordon),
      AddCommand(flags, cluster, "drain", kDrainDescription, AddDrainFlags, RunDrain),
      AddCommand(flags, cluster, "defragment", kDefragmentDescription, AddDefragmentFlags, RunDefragment),
      AddCommand(flags, cluster, "inspect", kInspectDescription, AddInspectFlags, RunInspect),
      AddCommand(flags, cluster, "simulate", kSimulateDescription, AddSimulateFlags, RunSimulate)};
  const Flags help = flags.Command("help", "Describes the command that follows, or all of them.");
  const Flags version = flags.Command("version", "Prints the plugin's version.");
  if (words.front().ends_with("kubectl_complete-gpuslice"))
    return RunCompletion(flags, {words.begin() + 1, words.end()});

  if (words.size() > 1 && words[1] == "help") {
    words.erase(words.begin() + 1);
    words.emplace_back("--help");
  }
  std::vector<const char*> arguments;
  for (std::string& word : words) {
    if (word.size() > 3 && word[0] == '-' && word[1] != '-' && word[2] == '=')
      word.erase(2, 1);  // kubectl takes -o=json.
    arguments.push_back(word.c_str());
  }
  if (const auto status = flags.Parse(static_cast<int>(arguments.size()), arguments.data())) return *status;
  if (help.WasChosen()) {
    const std::array asking = {arguments.front(), "--help"};
    return flags.Parse(static_cast<int>(asking.size()), asking.data()).value_or(0);
  }
  if (version.WasChosen()) std::cout << "kubectl-gpuslice " << Version() << '\n';
  for (const auto& command : commands) {
    if (const auto status = command()) return *status;
  }
  return 0;
}

}  // namespace
}  // namespace gpuslice::cli

int main(int argc, char** argv) { return gpuslice::cli::Main({argv, argv + argc}); }
