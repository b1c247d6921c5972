#include "cli/doctor.h"

#include <fmt/format.h>

#include <array>
#include <ranges>

#include "base/threads.h"
#include "cli/note.h"
#include "diagnose/doctor/canary.h"

namespace gpuslice::cli {
namespace {

using diagnose::Check;
using diagnose::Severity;

std::string CheckLines(const Check& check, bool is_wide) {
  constexpr std::array kColours = {Colour::kGreen, Colour::kNone, Colour::kYellow, Colour::kRed};
  const Severity outcome = check.Outcome();
  std::string text = Paint(kColours[std::to_underlying(outcome)], fmt::format("{:<9}", ToString(outcome))) +
                     Printable(fmt::format("{:<17}{}", check.name, check.summary)) + '\n';
  for (const std::string& detail : check.details) text += fmt::format("         {}\n", Printable(detail));
  const std::size_t shown = is_wide ? check.findings.size() : std::min<std::size_t>(check.findings.size(), 5);
  for (const diagnose::Finding& finding : check.findings | std::views::take(shown)) {
    text += fmt::format("         {} {}\n", Paint(Colour::kBold, finding.object + ":"),
                        Printable(finding.problem));
    if (!finding.fix.empty()) text += fmt::format("           fix: {}\n", Printable(finding.fix));
  }
  if (shown < check.findings.size())
    text += fmt::format("         and {} more, which -o wide lists\n", check.findings.size() - shown);
  return text;
}

const char* Conclusion(const std::vector<Check>& checks, bool has_gaps) {
  if (std::ranges::contains(checks, Severity::kError, &Check::Outcome)) return "GPU pods are affected";
  if (!diagnose::IsConclusive(checks))
    return "It is not known whether GPU pods work, because most checks could not run";
  return has_gaps ? "No error was found, but not everything could be checked"
                  : "Nothing found breaks GPU pods";
}

}  // namespace

void AddDoctorFlags(Flags& flags, DoctorOptions& options) {
  flags.Switch("--canary", options.canary, "Send a real pod through, in the namespace of -n, and remove it.");
  flags.Text(
      "--canary-image", options.canary_image,
      "gpuslice's image, or one that has the program true. Default: the agent's, else busybox:stable.");
  flags.Text("--canary-runtime-class", options.canary_runtime_class,
             "The RuntimeClass that GPU pods name. Default: the chart's.");
  flags.Number("--canary-timeout", options.canary_seconds, 1, 3600, "Seconds to wait for the canary.");
  AddOutputFlag(flags, options.output);
}

int RunDoctor(const ClusterChoice& choice, const DoctorOptions& options) {
  if (options.canary) BlockSignals();
  const Result<Connection> connection = Connect(choice);
  if (!connection) return Fail("doctor", connection.error().Text());
  diagnose::Reader reader(*connection->client);
  const Result<diagnose::ClusterState> cluster = diagnose::ReadClusterState(reader, connection->home);
  if (!cluster) return Fail("doctor", cluster.error().Text());
  if (!cluster->knows_nodes && !cluster->knows_some_pods) return Fail("doctor", Join(reader.Gaps(), "; "));
  const diagnose::DoctorContext context{.cluster = *cluster,
                                        .reader = reader,
                                        .home = connection->home,
                                        .workloads = diagnose::ReadWorkloads(reader),
                                        .gpu_operator = diagnose::ReadGpuOperator(*cluster, reader)};
  std::vector<Check> checks = diagnose::RunChecks(context);
  if (options.canary) {
    checks.push_back(diagnose::SendCanary(
        context, {.image = options.canary_image, .runtime_class = options.canary_runtime_class},
        std::chrono::seconds(options.canary_seconds)));
  }

  const auto count = [&](Severity severity) {
    return static_cast<std::size_t>(std::ranges::count(checks, severity, &Check::Outcome));
  };
  const std::vector<std::string> gaps = reader.Gaps();
  if (options.output.IsDocument()) {
    JsonObject document = diagnose::ToJson(checks);
    document["notes"] = JsonArray(gaps.begin(), gaps.end());
    options.output.Print(document);
  } else {
    for (const Check& check : checks) std::cout << CheckLines(check, options.output.IsWide());
    std::cout << fmt::format("\n{}: {} with errors, {} with warnings, {} skipped.\n",
                             Conclusion(checks, !gaps.empty()), Counted(count(Severity::kError), "check"),
                             count(Severity::kWarning), count(Severity::kSkipped))
              << std::flush;
    for (const std::string& gap : gaps) Note(gap);
  }
  return diagnose::IsHealthy(checks) ? 0 : 1;
}

}  // namespace gpuslice::cli
