#include "cli/explain.h"

#include <format>
#include <thread>

#include "cli/columns.h"
#include "cli/note.h"
#include "diagnose/explain/forecast.h"
#include "diagnose/explain/waiting.h"

namespace gpuslice::cli {
namespace {

using diagnose::Explanation;
using Explanations = std::vector<Explanation>;

Result<Json> FetchPod(kube::Client& client, const kube::Ref& pod) {
  const kube::Reply reply = client.Do(kube::GetPod(pod, kPageTimeout));
  if (reply) return ParseJson(*reply);
  if (reply.error().status != 404) return std::unexpected(kube::ErrorOf(reply.error()));
  return NotFoundError(std::format("namespace {} has no pod \"{}\"", pod.ns, pod.name),
                       "give its namespace with -n, or -A to look in all. A workload that has no pods may "
                       "have been refused by the webhook, which kubectl gpuslice doctor tries");
}

// A pod that was created a moment ago is given the time that a scheduler needs, so as not to blame that.
Result<Json> FetchOnceTried(kube::Client& client, const kube::Ref& ref) {
  const Time deadline = Clock::now() + diagnose::kTimeToBeTried;  // This machine's clock may be behind.
  while (true) {
    Result<Json> pod = FetchPod(client, ref);
    if (!pod) return pod;
    const diagnose::PendingPod pending = diagnose::ReadPendingPod(*pod);
    const bool is_untried =
        pending.pod.node.empty() && pending.pod.condition.kind == SchedulingCondition::Kind::kNotTried;
    if (!is_untried || pending.age >= diagnose::kTimeToBeTried || Clock::now() >= deadline) return pod;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

Result<std::vector<kube::Ref>> FindPods(const ClusterChoice& choice, const Connection& connection,
                                        std::string name) {
  std::string ns = connection.home;
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) {
    const std::string prefix = name.substr(0, slash);
    if (prefix != "pod" && prefix != "pods" && prefix != "po") ns = prefix;  // As status prints it.
    name.erase(0, slash + 1);
  }
  if (name.empty()) return InvalidError("the pod's name is missing after the slash", "add it");
  if (!choice.all_namespaces) return std::vector{kube::Ref{.ns = ns, .name = name}};
  const auto read = [](const Json& pod) {
    return kube::Ref{.ns = TextAt(pod, "metadata", "namespace"), .name = TextAt(pod, "metadata", "name")};
  };
  auto found = kube::ListAs<kube::Ref>(
      *connection.client, {.resource = "pods", .field_selector = kube::FieldIs("metadata.name", name)},
      kPageTimeout, read);
  if (!found) return std::unexpected(kube::ErrorOf(found.error()));
  if (found->empty())
    return InvalidError("no namespace has a pod \"" + name + "\"", "kubectl get pods -A lists them");
  return std::move(*found);
}

Result<Explanations> Answer(const ClusterChoice& choice, const ExplainOptions& options,
                            const Connection& connection, diagnose::Reader& reader) {
  std::vector<Json> pods;
  const auto refs =
      options.pod.empty() ? std::vector<kube::Ref>() : FindPods(choice, connection, options.pod);
  if (!refs) return std::unexpected(refs.error());
  for (const kube::Ref& ref : *refs) {
    Result<Json> pod = FetchOnceTried(*connection.client, ref);
    if (!pod) return std::unexpected(pod.error());
    pods.push_back(std::move(*pod));
  }
  Result<diagnose::ClusterState> cluster =
      diagnose::ReadClusterState(reader, refs->empty() ? connection.home : refs->front().ns);
  if (!cluster) return std::unexpected(cluster.error());
  if (!options.files.empty()) return diagnose::Forecast(*cluster, reader, options.files, connection.home);
  Explanations explanations;
  for (const Json& pod : pods) explanations.push_back(diagnose::ExplainPod(*cluster, reader, pod));
  if (!pods.empty()) return explanations;
  if (!cluster->knows_some_pods) return ForbiddenError(Join(reader.Gaps(), "; "));
  diagnose::ForEachWaiting(*cluster, [&](const diagnose::PendingPod& pending, Explanation explanation) {
    if (choice.all_namespaces || pending.pod.ns == connection.home)
      explanations.push_back(std::move(explanation));
  });
  return explanations;
}

std::string Headline(const Explanation& explanation) {
  const std::string& state = explanation.state;
  using report::Reason;
  const Reason reason = explanation.cause.reason;
  std::string verb = "is " + state;
  if (state == "Fits" || state == "DoesNotFit") verb = state == "Fits" ? "fits" : "does not fit";
  if (state == "Failed" || state == "Succeeded") verb = "has " + state;
  const std::string& cause = explanation.cause.advice.cause;
  const bool is_fine = reason == Reason::kRunning || reason == Reason::kFinished || reason == Reason::kFits;
  return Paint(is_fine ? Colour::kGreen : Colour::kRed,
               std::format("{} {}/{} {}:", explanation.kind, explanation.ns, explanation.name, verb)) +
         Printable(std::format(
             " {}{}.", explanation.cause.context == report::Cause::Context::kPod ? "it " : "", cause));
}

std::string HoldingLines(const std::vector<diagnose::Holding>& holdings) {
  std::vector<Row> rows = {
      {"CONTAINER", "CARD", "MODEL", "SHARE", "COMPUTE", "USED", "PEAK", "REFUSALS", "UUID"}};
  for (const auto& [container, card, share, compute, use] : holdings) {
    rows.push_back({container, report::NumberOf(card), report::ModelOf(card), ToString(share),
                    std::format("{}%", compute), use ? ToString(use->used) : "-",
                    use ? ToString(use->peak) : "-", use ? std::to_string(use->refusals) : "-", card.id});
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
    text += Printable(std::format("  {} ({}): {}", Counted(nodes.size(), "node"),
                                  FirstFew(nodes, is_wide ? nodes.size() : 3),
                                  has_own_remedy ? cause.advice.Text() : cause.advice.cause)) +
            '\n';
  }
  return text;
}

}  // namespace

void AddExplainFlags(Flags& flags, ExplainOptions& options) {
  flags.Text("pod", options.pod, "The pod. Default: every GPU pod of the namespace that waits.");
  flags.Texts("-f,--filename", options.files, "Manifests that are not applied yet; - is standard input.");
  AddOutputFlag(flags, options.output);
}

int RunExplain(const ClusterChoice& choice, const ExplainOptions& options) {
  if (!options.pod.empty() && !options.files.empty())
    return RefuseSettings("kubectl gpuslice explain", "a pod and -f each say what to explain; give one");
  const Result<Connection> connection = Connect(choice);
  if (!connection) return Fail("explain", connection.error().Text());
  diagnose::Reader reader(*connection->client);
  const Result<Explanations> explanations = Answer(choice, options, *connection, reader);
  if (!explanations) return Fail("explain", explanations.error().Text());
  const std::vector<std::string> gaps = reader.Gaps();
  if (options.output.IsDocument()) {
    JsonArray items;
    for (const Explanation& explanation : *explanations) items.emplace_back(diagnose::ToJson(explanation));
    options.output.Print(
        JsonObject{{"items", std::move(items)}, {"notes", JsonArray(gaps.begin(), gaps.end())}});
    return 0;
  }
  for (const Explanation& explanation : *explanations) {
    std::cout << (&explanation == explanations->data() ? "" : "\n")
              << InFull(explanation, options.output.IsWide());
  }
  if (explanations->empty()) {
    std::cout << "No GPU pod is waiting"
              << (choice.all_namespaces ? "" : " in namespace " + Printable(connection->home)) << ".\n";
  }
  std::cout << std::flush;
  for (const std::string& gap : gaps) Note(gap);
  return 0;
}

}  // namespace gpuslice::cli
