#include "diagnose/forecast/admission_trial.h"

#include <fmt/format.h>

#include "api/dra/references.h"
#include "api/pod.h"
#include "webhook/mutation/conversion.h"

namespace gpuslice::diagnose {
namespace {

// What a controller adds to a template, as far as the API server insists on it.
void CompleteContainers(JsonObject& spec) {
  std::set<std::string> mounted;
  for (const char* list : {"initContainers", "containers"}) {
    JsonArray* containers = spec.contains(list) ? spec[list].if_array() : nullptr;
    for (std::size_t i = 0; containers != nullptr && i < containers->size(); ++i) {
      JsonObject* container = (*containers)[i].if_object();
      if (container == nullptr) continue;
      container->emplace("name", fmt::format("container-{}", i));
      container->emplace("image", "unknown");
      for (const Json& mount : ItemsOf(At((*containers)[i], "volumeMounts")))
        mounted.insert(TextAt(mount, "name"));
    }
  }
  // Such as those of a StatefulSet's volumeClaimTemplates.
  JsonArray& volumes =
      spec["volumes"].is_array() ? spec["volumes"].get_array() : spec["volumes"].emplace_array();
  for (const Json& volume : volumes) mounted.erase(TextAt(volume, "name"));
  for (const std::string& name : mounted) {
    JsonObject& volume = volumes.emplace_back(JsonObject()).get_object();
    volume["name"] = name;
    volume["persistentVolumeClaim"].emplace_object()["claimName"] = name;
  }
}

Json PodToCreate(const manifests::Object& object, const manifests::PodTemplate& made, const std::string& ns) {
  JsonObject pod = {{"apiVersion", "v1"}, {"kind", "Pod"}};
  JsonObject& metadata = pod["metadata"].emplace_object();
  metadata["generateName"] =
      object.name.substr(0, std::min<std::size_t>(object.name.find_first_of(".-"), 40)) + "-";
  metadata["namespace"] = ns;
  for (const char* member : {"labels", "annotations"}) metadata[member] = At(made.pod, "metadata", member);
  pod["spec"] = At(made.pod, "spec");
  if (!object.Is("Pod")) CompleteContainers(pod["spec"].as_object());
  return pod;
}

template <class T>
void AddOnce(std::vector<T>& all, const T& one) {
  if (!std::ranges::contains(all, one)) all.push_back(one);
}

}  // namespace

AdmissionTrial Admissions::Try(const manifests::Object& object, const manifests::Pods& pods,
                               const std::string& ns) {
  const DryRun applied = UnlessNamespaceIsDefined(runner_.Apply(object, ns), ns);
  AdmissionTrial trial{.live = applied.live, .stored = applied.stored};
  // The API server knows the templates of its own kinds best. Another kind's schema may let anything through.
  if (!applied.IsAccepted() || !object.IsBuiltIn()) {
    for (const manifests::PodTemplate& made : pods.templates) {
      if (!trial.flaw) trial.flaw = made.flaw;
    }
  }
  if (applied.IsRefused() && (trial.flaw || !object.Is("Pod")))
    trial.refusal = applied.why.Within("the API server refuses it: ");
  if (trial.flaw || trial.refusal) return trial;
  if (applied.verdict == DryRun::Verdict::kUnknown) trial.doubts.push_back(applied.why);
  for (const manifests::PodTemplate& made : pods.templates) {
    if (!trial.refusal) TryPod(object, made, applied, ns, trial);
  }
  return trial;
}

void Admissions::TryPod(const manifests::Object& object, const manifests::PodTemplate& made,
                        const DryRun& applied, const std::string& ns, AdmissionTrial& trial) {
  using enum DryRun::Verdict;
  const Json written = PodToCreate(object, made, ns);
  const bool is_itself = object.Is("Pod") && !object.api_version.empty();
  DryRun run = is_itself ? applied : UnlessNamespaceIsDefined(runner_.CreatePod(written, ns), ns);
  if (run.verdict == kDenied) run = RetryWithoutWhatIsDefined(written, ns, std::move(run), trial);
  const ForeseenWebhook::Foreseen foreseen = webhook_.Foresee(written);

  AdmittedPods& pods = trial.pods.emplace_back(
      AdmittedPods{.part = made.part,
                   .copies = made.copies,
                   .pod = run.IsAccepted() ? webhook::Unconverted(run.stored) : foreseen.pod});
  pods.pending = ReadPendingPod(pods.pod);
  if (!run.IsAccepted()) pods.pending.pod.request = foreseen.request;
  AddClaims(pods.pod, ns, pods.pending, trial);
  pods.pending.pod.uid = "";  // Its copies are different pods.
  pods.pending.pod.phase = Phase::kWaiting;

  std::vector<std::string> notes = foreseen.request.warnings;
  notes.append_range(RemarksOn(pods, written, run.IsAccepted()));
  if (foreseen.is_skipped) {
    notes.push_back(
        fmt::format("the webhook skips namespace {}, so the pod must give its own card count and, where "
                    "the chart sets them for other pods, its schedulerName and runtimeClassName",
                    ns));
  }
  for (const std::string& note : notes) AddOnce(trial.notes, note);

  const Error refusal =
      run.why.Within(object.Is("Pod") ? "the API server refuses it: " : "the API server refuses its pod: ");
  // The controller of another kind may mend what is wrong, and has more to add to a partial template.
  const bool may_be_mended = made.is_partial || (run.verdict == kInvalid && !object.IsBuiltIn());
  if (run.verdict == kOverQuota) {
    pods.over_quota = refusal;
  } else if (run.IsRefused() && !may_be_mended) {
    trial.refusal = refusal;
  } else if (run.IsRefused()) {
    AddOnce(trial.doubts,
            run.why.Within(
                "the API server refuses its pod as it is written, but its controller may complete that: "));
  } else if (run.verdict == kUnknown && !foreseen.refusal.empty()) {
    trial.refusal = Error{.cause = "the webhook would refuse its pod: " + foreseen.refusal};
  } else if (run.verdict == kUnknown) {
    AddOnce(trial.doubts, run.why);
  }
}

void Admissions::AddClaims(const Json& pod, const std::string& ns, PendingPod& pending,
                           AdmissionTrial& trial) {
  const auto find = [&](const dra::Reference& it) {
    const auto defined = defined_.find(fmt::format("{}/{}", it.Kind(), it.name));
    if (defined != defined_.end()) return defined->second;
    return kube::DocumentIn(client_.Do({.path = kube::ResourceGroupPath(ns, it.Resource(), it.name)}))
        .value_or(nullptr);
  };
  const std::map<std::string, Claim> claims = dra::ClaimsNamedBy(pod, find);
  for (const dra::Reference& reference : dra::ReferencesOf(pod)) {
    const auto claim = claims.find(reference.entry);
    const std::string title = fmt::format("{} {}", reference.Kind(), reference.name);
    if (claim == claims.end()) {
      AddOnce(trial.doubts,
              Error{.cause = "its " + title + " cannot be read", .remedy = "give its file too, or apply it"});
    } else if (!IsForeseeable(claim->second) || !reference.is_template) {
      AddOnce(
          trial.doubts,
          Error{.cause = "its " + title +
                         " is shared, is for another driver, or has rules that only kube-scheduler applies",
                .remedy = "see kubectl get resourceslices for the devices that there are"});
    }
  }
  pending.pod = WithUnallocatedClaims(std::move(pending.pod), claims);
  if (pending.pod.variants > 1)
    AddOnce(trial.notes, std::string("only the first entry of each prioritized list is judged here"));
}

DryRun Admissions::RetryWithoutWhatIsDefined(Json pod, const std::string& ns, DryRun denied,
                                             AdmissionTrial& trial) {
  bool has_changed = false;
  for (const auto& [member, kind] :
       {std::pair("serviceAccountName", "ServiceAccount"), std::pair("serviceAccount", "ServiceAccount"),
        std::pair("priorityClassName", "PriorityClass"), std::pair("runtimeClassName", "RuntimeClass")}) {
    const std::string name = TextAt(pod, "spec", member);
    if (!defined_.contains(fmt::format("{}/{}", kind, name))) continue;
    pod.at("spec").as_object().erase(member);
    AddOnce(trial.notes, fmt::format("its pod was tried without {} {}, which the files define", kind, name));
    has_changed = true;
  }
  if (!has_changed) return denied;
  return runner_.CreatePod(pod, ns);
}

DryRun Admissions::UnlessNamespaceIsDefined(DryRun run, const std::string& ns) const {
  if (run.verdict != DryRun::Verdict::kNoNamespace || !defined_.contains("Namespace/" + ns)) return run;
  return {.why = {.cause = fmt::format(
                      "the API server cannot try it, because namespace {} does not exist yet", ns),
                  .remedy = "apply the Namespace alone, and ask again"}};
}

std::vector<std::string> Admissions::RemarksOn(const AdmittedPods& pods, const Json& written,
                                               bool was_tried) const {
  std::vector<std::string> notes;
  const PendingPod& pending = pods.pending;
  if (DependsOnOtherPods(pending.rules))
    notes.emplace_back("pod affinity and topology spread are not taken into account");
  const bool is_routed = pending.scheduler != TextAt(written, "spec", "schedulerName");
  if (!is_routed && pending.scheduler != kDefaultScheduler && pending.scheduler != own_scheduler_) {
    notes.push_back(fmt::format(
        "it names the scheduler {}, which must be running and call gpuslice-scheduler{}", pending.scheduler,
        was_tried || webhook_.KnowsRouting() ? "" : ", unless the webhook routes the pod"));
  }
  if (std::ranges::contains(ReadPod(pods.pod).request.containers, true,
                            &ContainerRequest::overrides_visible_devices)) {
    notes.push_back(
        fmt::format("it sets {}, which would override its card; remove that from its env", kVisibleDevices));
  }
  return notes;
}

}  // namespace gpuslice::diagnose
