#include "cli/explain.h"

#include <fmt/format.h>

#include <array>
#include <thread>

#include "cli/columns.h"
#include "cli/note.h"
#include "cli/status_tables.h"
#include "cli/watch.h"
#include "diagnose/explain/moves.h"
#include "diagnose/explain/waiting.h"
#include "diagnose/forecast/forecast.h"

namespace gpuslice::cli {
namespace {

using diagnose::Explanation;
using Explanations = std::vector<Explanation>;

// Each plan looks at the whole cluster, and the plans would all count on the same free room.
constexpr std::size_t kMostPodsWithMoves = 20;

bool IsTooNewToJudge(const Json& pod) {
  const diagnose::PendingPod pending = diagnose::ReadPendingPod(pod);
  return pending.pod.node.empty() && pending.pod.condition.kind == SchedulingCondition::Kind::kNotTried &&
         pending.age < diagnose::kTimeToBeTried;
}

// A pod that was created a moment ago is given the time that a scheduler needs, so as not to blame that.
Result<std::vector<Json>> FindOnceTried(const PodQuery& query, const Connection& connection,
                                        bool in_all_namespaces) {
  const Time deadline = Clock::now() + diagnose::kTimeToBeTried;  // This machine's clock may be behind.
  while (true) {
    const Time started = Clock::now();
    auto pods = FindPods(query, connection, in_all_namespaces);
    if (!pods || std::ranges::none_of(*pods, IsTooNewToJudge) || Clock::now() >= deadline) return pods;
    std::this_thread::sleep_for(std::chrono::milliseconds(100) + (Clock::now() - started));
  }
}

Result<Explanations> Answer(const ClusterChoice& choice, const ExplainOptions& options,
                            const Connection& connection, diagnose::Reader& reader) {
  const Result<std::vector<Json>> pods = options.pods.IsEmpty()
                                             ? std::vector<Json>()
                                             : FindOnceTried(options.pods, connection, choice.all_namespaces);
  if (!pods) return std::unexpected(pods.error());
  Result<diagnose::ClusterState> cluster = diagnose::ReadClusterState(
      reader, pods->empty() ? connection.home : TextAt(pods->front(), "metadata", "namespace"));
  if (!cluster) return std::unexpected(cluster.error());
  if (!options.files.empty()) return diagnose::Forecast(*cluster, reader, options.files, connection.home);
  Explanations explanations;
  std::size_t unbound = 0;
  for (const Json& pod : *pods) {
    unbound += TextAt(pod, "spec", "nodeName").empty() ? 1 : 0;
    explanations.push_back(diagnose::ExplainPod(*cluster, reader, pod, unbound <= kMostPodsWithMoves));
  }
  if (!pods->empty()) return explanations;
  if (!cluster->knows_some_pods) return ForbiddenError(Join(reader.Gaps(), "; "));
  cluster->waiting.append_range(cluster->waiting_for_other_gpus);
  diagnose::ForEachWaiting(*cluster, [&](const diagnose::PendingPod& pending, Explanation explanation) {
    if (!choice.all_namespaces && pending.pod.ns != connection.home) return;
    if (explanations.size() < kMostPodsWithMoves)
      diagnose::AddMoves(*cluster, reader, pending.pod, explanation);
    explanations.push_back(std::move(explanation));
  });
  return explanations;
}

std::string Headline(const Explanation& explanation) {
  const std::string& state = explanation.state;
  using report::Reason;
  const Reason reason = explanation.cause.reason;
  std::string verb = "is " + state;
  if (state == diagnose::kFitsState) verb = "fits";
  if (state == diagnose::kDoesNotFitState) verb = "does not fit";
  if (state == diagnose::kUnknownState) verb = "cannot be judged";
  if (state == diagnose::kUnreadableState) return Paint(Colour::kRed, explanation.cause.advice.cause + ".");
  if (state == "Failed" || state == "Succeeded") verb = "has " + state;
  const std::string& cause = explanation.cause.advice.cause;
  const bool is_fine = reason == Reason::kRunning || reason == Reason::kFinished || reason == Reason::kFits;
  return Paint(is_fine ? Colour::kGreen : Colour::kRed,
               fmt::format("{} {}/{} {}:", explanation.kind, explanation.ns, explanation.name, verb)) +
         Printable(fmt::format(
             " {}{}.", explanation.cause.context == report::Cause::Context::kPod ? "it " : "", cause));
}

std::string HoldingLines(const std::vector<diagnose::Holding>& holdings) {
  std::vector<Row> rows = {{"CONTAINER", "CARD", "MODEL", "SHARE", "COMPUTE", "USED", "PEAK", "REFUSALS",
                            "BUSY", "GPU TIME", "IDLE", "UUID"}};
  for (const auto& [container, card, share, compute, use, time] : holdings) {
    rows.push_back({container, report::NumberOf(card), report::ModelOf(card), ToString(share),
                    fmt::format("{}%", compute), use ? ToString(use->used) : "-",
                    use ? ToString(use->peak) : "-", use ? std::to_string(use->refusals) : "-"});
    rows.back().append_range(GpuTimeCells(time));
    rows.back().push_back(card.id);
  }
  return Columns(rows);
}

std::string InFull(const Explanation& explanation, bool is_wide) {
  std::string text = Headline(explanation) + '\n';
  if (const std::string& remedy = explanation.cause.advice.remedy; !remedy.empty())
    text += Paint(Colour::kBold, "Remedy:") + ' ' + Printable(remedy) + '\n';
  for (const std::string& note : explanation.notes) text += "Also: " + Printable(note) + '\n';
  if (!explanation.holdings.empty()) text += '\n' + HoldingLines(explanation.holdings);
  if (!explanation.groups.empty()) text += '\n';
  for (const auto& [cause, nodes] : explanation.groups) {
    const bool has_own_remedy =
        !cause.advice.remedy.empty() && cause.advice.remedy != explanation.cause.advice.remedy;
    text += Printable(fmt::format("  {} ({}): {}", Counted(nodes.size(), "node"),
                                  FirstFew(nodes, is_wide ? nodes.size() : 3),
                                  has_own_remedy ? cause.advice.Text() : cause.advice.cause)) +
            '\n';
  }
  return text;
}

Result<Printout> ExplainNow(const ClusterChoice& choice, const ExplainOptions& options,
                            const Connection& connection) {
  diagnose::Reader reader(*connection.client);
  const Result<Explanations> explanations = Answer(choice, options, connection, reader);
  if (!explanations) return std::unexpected(explanations.error());
  const std::vector<std::string> gaps = reader.Gaps();
  const int status =
      std::ranges::contains(*explanations, diagnose::kUnreadableState, &Explanation::state) ? 1 : 0;
  if (options.output.IsDocument()) {
    JsonArray items;
    for (const Explanation& explanation : *explanations) items.emplace_back(diagnose::ToJson(explanation));
    return Printout{.text = options.output.Text(JsonObject{{"items", std::move(items)},
                                                           {"notes", JsonArray(gaps.begin(), gaps.end())}}),
                    .status = status};
  }
  Printout printout{.notes = gaps, .status = status};
  for (const Explanation& explanation : *explanations)
    printout.text += (printout.text.empty() ? "" : "\n") + InFull(explanation, options.output.IsWide());
  if (explanations->empty()) {
    printout.text = fmt::format("No GPU pod{} is waiting{}.\n",
                                choice.all_namespaces && !gaps.empty() ? " that you may list" : "",
                                choice.all_namespaces ? "" : " in namespace " + Printable(connection.home));
  }
  return printout;
}

}  // namespace

void AddExplainFlags(Flags& flags, ExplainOptions& options) {
  flags.Text("pod", options.pods.target,
             "A pod, or a workload such as deploy/NAME. Default: every GPU pod of the namespace that waits.");
  flags.Text("name", options.pods.name, "The workload's name, where its kind is given apart.");
  flags.Text("-l,--selector", options.pods.selector, "Explain the pods with these labels, such as app=web.");
  flags.Texts("-f,--filename", options.files, "Manifests to try by a dry run; - is standard input.");
  AddWatchFlag(flags, options.watches);
  AddOutputFlag(flags, options.output);
}

int RunExplain(const ClusterChoice& choice, const ExplainOptions& options) {
  const std::array is_given = {!options.pods.target.empty(), !options.pods.selector.empty(),
                               !options.files.empty()};
  if (std::ranges::count(is_given, true) > 1)
    return RefuseSettings("kubectl gpuslice explain", "a name, -l and -f each say what to explain; give one");
  if (options.watches && std::ranges::contains(options.files, std::string("-")))
    return RefuseSettings("kubectl gpuslice explain", "-w cannot read standard input again; give -f a file");
  const Result<Connection> connection = Connect(choice);
  if (!connection) return Fail("explain", connection.error().Text());
  return PrintAnswers("explain", options.output, options.watches,
                      [&] { return ExplainNow(choice, options, *connection); });
}

}  // namespace gpuslice::cli
