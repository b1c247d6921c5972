#include "diagnose/explain/forecast.h"

#include <format>

#include "api/admission.h"
#include "api/pod.h"
#include "base/text.h"
#include "diagnose/explain/waiting.h"
#include "diagnose/state/install.h"
#include "simulate/inputs.h"
#include "simulate/manifests.h"

namespace gpuslice::diagnose {
namespace {

std::vector<std::string> RemarksOn(const ClusterState& cluster, const PendingPod& pending) {
  std::vector<std::string> notes = pending.pod.request.warnings;
  if (DependsOnOtherPods(pending.rules))
    notes.emplace_back("pod affinity and topology spread are not taken into account");
  if (pending.scheduler != "default-scheduler" && pending.scheduler != OwnSchedulerName(cluster)) {
    notes.push_back(std::format(
        "it names the scheduler {}, which must be running and call gpuslice-scheduler", pending.scheduler));
  }
  if (std::ranges::contains(pending.pod.request.containers, true,
                            &ContainerRequest::overrides_visible_devices)) {
    notes.push_back(
        std::format("it sets {}, which would override its card; remove that from its env", kVisibleDevices));
  }
  return notes;
}

PendingPod AsAdmitted(const Json& pod, const std::set<std::string>& status_only) {
  Admitted admitted = AdmitEverySpelling(pod, status_only);
  PendingPod pending = ReadPendingPod(admitted.pod);
  pending.pod.request = std::move(admitted.request);
  return pending;
}

bool Skips(const Json& configuration, const std::string& ns) {
  return std::ranges::any_of(ItemsOf(At(configuration, "hook", "namespaceSelector", "matchExpressions")),
                             [&](const Json& requirement) {
                               return TextAt(requirement, "key") == "kubernetes.io/metadata.name" &&
                                      TextAt(requirement, "operator") == "NotIn" &&
                                      std::ranges::contains(ItemsOf(At(requirement, "values")), ns, TextOf);
                             });
}

Explanation ForecastOne(ClusterState& cluster, const simulate::Template& made, PendingPod pending,
                        const std::string& ns) {
  pending.pod.ns = ns;
  pending.pod.uid = "";  // Its copies are different pods.
  Explanation explanation{.kind = made.kind,
                          .ns = ns,
                          .name = made.name,
                          .notes = RemarksOn(cluster, pending),
                          .copies = std::max<std::int64_t>(made.copies, 1)};
  const NodeVerdicts first = FilterNodes(cluster, pending);
  explanation.copies_fitting = BookCopies(cluster, pending, explanation.copies);
  const std::string of_all = Counted(static_cast<std::size_t>(explanation.copies), "pod");
  if (explanation.copies_fitting == explanation.copies) {
    explanation.state = "Fits";
    explanation.cause =
        Because(Reason::kFits, explanation.copies == 1 ? "there is room for it now"
                                                       : std::format("there is room for all {} now", of_all));
    explanation.groups = {{.cause = Because(Reason::kFits, "has room for it"), .nodes = first.fitting}};
    explanation.groups.append_range(first.refusing);
    return explanation;
  }
  const NodeVerdicts next = FilterNodes(cluster, pending);
  explanation.state = "DoesNotFit";
  explanation.cause = WhyNoNode(pending, next);
  if (pending.pod.request.flaw.empty()) explanation.groups = next.refusing;
  if (std::string& cause = explanation.cause.advice.cause; explanation.copies_fitting > 0) {
    cause = std::format("only {} of its {} would start. For the next: {}", explanation.copies_fitting, of_all,
                        cause);
    explanation.cause.context = report::Cause::Context::kNone;
  }
  return explanation;
}

}  // namespace

Result<std::vector<Explanation>> Forecast(ClusterState& cluster, Reader& reader,
                                          const std::vector<std::string>& paths, const std::string& home) {
  if (!cluster.knows_nodes) return ForbiddenError(Join(reader.Gaps(), "; "));
  std::set<std::string> status_only;
  for (const Node* node : cluster.ledger.Nodes()) status_only.insert_range(node->status_only);
  const auto hooks = ReadWebhooks(reader, "the webhook is taken to be installed");
  std::vector<Explanation> explanations;
  const auto add = [&](const simulate::Template& made) -> Result<> {
    if (made.pod == nullptr) {
      reader.NoteGap(
          std::format("{} {} is passed over, since its pods cannot be foreseen", made.kind, made.name));
      return {};
    }
    if (std::cmp_greater(made.copies, simulate::kMostPods)) {
      return TooLargeError(std::format("that is past the limit of {} pods", simulate::kMostPods),
                           "ask for fewer");
    }
    const std::string ns = FirstOf({made.ns, home});
    const bool is_skipped = hooks && !hooks->empty() && Skips(hooks->front(), ns);
    const bool is_prepared = !is_skipped && !(hooks && hooks->empty());
    Explanation& explanation = explanations.emplace_back(ForecastOne(
        cluster, made, is_prepared ? AsAdmitted(*made.pod, status_only) : ReadPendingPod(*made.pod), ns));
    if (is_skipped && ReadGpuPod(*made.pod)) {
      explanation.notes.push_back(
          std::format("the webhook skips namespace {}, so the pod must give its own card count and, where "
                      "the chart sets them "
                      "for other pods, its schedulerName and runtimeClassName",
                      ns));
    }
    return {};
  };
  for (const std::string& path : paths) {
    const Result<> read = simulate::ReadText(path).and_then(
        [&](const std::string& text) { return simulate::ForEachTemplate(path, text, add); });
    if (!read) return std::unexpected(read.error());
  }
  if (explanations.empty()) {
    return InvalidError(Join(paths, " and ") + " has no Pod, Deployment, StatefulSet, Job or CronJob",
                        "add one");
  }
  return explanations;
}

}  // namespace gpuslice::diagnose
