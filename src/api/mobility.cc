#include "api/mobility.h"

#include "api/fields/node_rules.h"
#include "api/fields/scheduling.h"
#include "api/options.h"
#include "api/resource_names.h"
#include "base/text.h"
#include "model/claim.h"

namespace gpuslice {
namespace {

std::string WordIn(const Json& pod, const char* annotation) {
  return Lowercase(Trim(AnnotationOf(pod, annotation).value_or("")));
}

// Karpenter's annotation may hold a duration, and a value of ours that cannot be read protects the pod too.
bool HasOptedOut(const Json& pod) {
  const auto is_other_than = [&](const char* annotation, const char* word) {
    return AnnotationOf(pod, annotation) && WordIn(pod, annotation) != word;
  };
  return is_other_than(kMovableAnnotation, "true") || is_other_than(kDoNotDisruptAnnotation, "false") ||
         WordIn(pod, "karpenter.sh/do-not-evict") == "true" ||
         WordIn(pod, "cluster-autoscaler.kubernetes.io/safe-to-evict") == "false";
}

// A Binding leaves no entry in managedFields, so the controller's entry shows that the template has the
// field.
bool HasNodeInTemplate(const Json& pod) {
  return std::ranges::any_of(ItemsOf(At(pod, "metadata", "managedFields")), [](const Json& entry) {
    return At(entry, "manager") == "kube-controller-manager" &&
           !At(entry, "fieldsV1", "f:spec", "f:nodeName").is_null();
  });
}

bool RunsToCompletion(const Json& pod) {
  const Json& policy = At(pod, "spec", "restartPolicy");
  return policy == "Never" || policy == "OnFailure" || At(ControllerOf(pod), "kind") == "Job";
}

// Its replacement would name the same claim, which stays on its cards while any pod uses it.
bool NamesClaim(const Json& object, const Pod& pod) {
  return std::ranges::any_of(ItemsOf(At(object, "spec", "resourceClaims")), [&](const Json& entry) {
    const auto read = std::ranges::find(ClaimsOf(pod), TextOf(At(entry, "name")), &PodClaim::name);
    return At(entry, "resourceClaimName").is_string() && (read == ClaimsOf(pod).end() || !read->is_converted);
  });
}

Restraint RestraintOf(const Json& object, const Pod& pod) {
  if (pod.owner == Controller::kNone) return Restraint::kNoController;
  if (pod.owner != Controller::kController || HasNodeInTemplate(object)) return Restraint::kBoundToNode;
  if (HasOptedOut(object)) return Restraint::kOptedOut;
  if (pod.member) return Restraint::kGang;
  if (RunsToCompletion(object) && WordIn(object, kMovableAnnotation) != "true") return Restraint::kJob;
  if (At(object, "spec", "schedulerName") == "volcano") return Restraint::kOtherScheduler;
  return NamesClaim(object, pod) ? Restraint::kClaim : Restraint::kNone;
}

bool HasOpaqueRules(const Json& pod) {
  const Json& spec = At(pod, "spec");
  const auto is_hard = [](const Json& spread) { return At(spread, "whenUnsatisfiable") != "ScheduleAnyway"; };
  const auto is_local = [](const Json& volume) {
    return At(volume, "hostPath").is_object() || At(volume, "ephemeral").is_object();
  };
  const auto asks_for_more = [](const Json* container) {
    return std::ranges::any_of(MembersOf(At(*container, "resources", "limits")), [](const auto& limit) {
      const std::string_view name = limit.key();
      return name.starts_with("hugepages-") || (name.contains('/') && !IsGpuResource(name));
    });
  };
  return !ItemsOf(At(spec, "affinity", "podAffinity", kRequiredAffinity)).empty() ||
         std::ranges::any_of(ItemsOf(At(spec, "topologySpreadConstraints")), is_hard) ||
         std::ranges::any_of(ItemsOf(At(spec, "volumes")), is_local) ||
         std::ranges::any_of(ContainersOf(pod), asks_for_more);
}

// One controller can make pods of several kinds, such as a head and its workers.
InternedText LineageOf(const Json& object, const Pod& pod) {
  if (pod.owner != Controller::kController) return {};
  std::string text = TextAt(ControllerOf(object), "uid");
  const auto add = [&](const ContainerRequest& it) {
    for (const std::int64_t amount : {static_cast<std::int64_t>(it.cards), it.memory.value, it.compute})
      text.append("/").append(std::to_string(amount));
    if (it.is_isolated) text.append("/mig:").append(it.mig_profile.view());
  };
  for (const ContainerRequest& container : pod.request.containers) add(container);
  for (const PodClaim& entry : ClaimsOf(pod)) add(entry.options);
  if (pod.request.needs_nvlink) text += "/linked";
  return InternedText(text);
}

std::shared_ptr<const MoveRequest> ReadMoveRequest(std::string_view text) {
  constexpr std::size_t kMostPodsNamed = 64;
  const Json record = ParseJson(text).value_or(nullptr);
  MoveRequest request{.id = Shorten(TextAt(record, "id"), 64)};
  for (const Json& uid : ItemsOf(At(record, "pods")) | std::views::take(kMostPodsNamed))
    request.uids.push_back(Shorten(TextOf(uid), 64));
  return request.id.empty() ? nullptr : std::make_shared<const MoveRequest>(std::move(request));
}

}  // namespace

void ReadMobility(const Json& object, Pod& pod) {
  pod.restraint = RestraintOf(object, pod);
  pod.has_opaque_rules = HasOpaqueRules(object);
  pod.lineage = LineageOf(object, pod);
  pod.moved_at = std::max<std::int64_t>(ParseInteger(WordIn(object, kMovedAnnotation)).value_or(0), 0);
  const auto request = AnnotationOf(object, kMoveRequestAnnotation);
  if (request && pod.node.empty()) pod.move_request = ReadMoveRequest(*request);
  const std::string word = WordIn(object, kMovableAnnotation);
  if (AnnotationOf(object, kMovableAnnotation) && word != "true" && word != "false") {
    AddWarning(pod.request, std::string(kMovableAnnotation) + ": " + Printable(Shorten(word, 40)) +
                                R"( is taken as "false"; write "true" or "false")");
  }
}

std::string WriteMoveRequest(const MoveRequest& request) {
  return ToText(
      JsonObject{{"id", request.id}, {"pods", JsonArray(request.uids.begin(), request.uids.end())}});
}

std::string WriteMoveAnswer(const MoveAnswer& answer) {
  return ToText(JsonObject{{"id", answer.id}, {"refusal", answer.refusal}, {"nodes", ToJson(answer.nodes)}});
}

MoveAnswer ReadMoveAnswer(const Json& pod) {
  const Json record = ParseJson(AnnotationOf(pod, kMoveAnswerAnnotation).value_or("")).value_or(nullptr);
  return {.id = TextAt(record, "id"),
          .refusal = TextAt(record, "refusal"),
          .nodes = ToTextMap(At(record, "nodes"))};
}

}  // namespace gpuslice
