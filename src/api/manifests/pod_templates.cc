#include "api/manifests/pod_templates.h"

#include <fmt/format.h>

#include <array>

#include "api/fields/fields.h"
#include "api/manifests/flaws.h"
#include "api/manifests/mentions.h"
#include "base/text.h"

namespace gpuslice::manifests {
namespace {

constexpr std::int64_t kMostCount = std::int64_t{1} << 31;  // The product of two does not overflow.

// Where Kubernetes' own kinds have their pod's spec. Else "".
std::string_view SpecPointerOf(const Object& object) {
  if (object.Is("Pod")) return "/spec";
  if (object.Is("CronJob")) return "/spec/jobTemplate/spec/template/spec";
  constexpr std::array kKinds = {"Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job"};
  return std::ranges::any_of(kKinds, [&](const char* kind) { return object.Is(kind); })
             ? "/spec/template/spec"
             : "";
}

// These make a pod for each node, or none at all.
bool HasNoCountOfPods(const Object& object) {
  constexpr std::array kEndings = {"DaemonSet", "BroadcastJob", "SidecarSet",
                                   "Template",  "Runtime",      "Revision"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return object.kind.ends_with(ending); });
}

// These name GPU resources, and ask for none.
bool OnlyDescribesResources(const Object& object) {
  constexpr std::array kKinds = {"Node",
                                 "ResourceQuota",
                                 "LimitRange",
                                 "CustomResourceDefinition",
                                 "MutatingWebhookConfiguration",
                                 "ValidatingAdmissionPolicy"};
  return std::ranges::any_of(kKinds, [&](const char* kind) { return object.Is(kind); });
}

bool HasContainers(const Json& value) {
  return std::ranges::any_of(ItemsOf(At(value, "containers")), &Json::is_object);
}

Json PodWith(const Json& metadata, const Json& spec) {
  JsonObject pod;
  pod["metadata"] = metadata.is_object() ? metadata : JsonObject();
  pod["spec"] = spec;
  return pod;
}

// The member of `value` that has the resources of a pod with no containers of its own: the model of a KServe
// predictor, or a Kubeflow TrainJob's resourcesPerNode. Else null.
const Json* LoneResourcesIn(std::string_view key, const Json& value) {
  if (const Json& per_node = At(value, "resourcesPerNode"); per_node.is_object()) return &per_node;
  if (key != "predictor" && key != "explainer") return nullptr;
  for (const auto& member : MembersOf(value)) {
    if (const Json& resources = At(member.value(), "resources"); resources.is_object()) return &resources;
  }
  return nullptr;
}

class TemplateFinder {
 public:
  explicit TemplateFinder(const Object& object) : object_(object) {}

  Result<Pods> Find() && {
    const std::string_view pointer = SpecPointerOf(object_);
    boost::system::error_code absent;
    only_spec_ = pointer.empty() ? nullptr : object_.json.find_pointer(pointer, absent);
    if (!pointer.empty() && (only_spec_ == nullptr || !HasContainers(*only_spec_))) {
      return InvalidError("it has no containers",
                          fmt::format("check the spelling and the indentation of {}.containers",
                                      Join(Split(pointer, '/'), ".")));
    }
    Visit("spec", At(object_.json, "spec"), At(object_.json, "metadata"), {});
    if (mistake_) return std::unexpected(*mistake_);
    if (only_spec_ == nullptr) PassOverTheRest();
    if (CopiesOf(pods_.templates) > kMostPods)
      return TooLargeError(fmt::format("that is past the limit of {} pods", kMostPods), "ask for fewer");
    if (pods_.templates.size() == 1) pods_.templates.front().part.clear();
    for (const PodTemplate& made : pods_.templates) {
      if (const std::optional<Error> mistake = MistakeInHostAmounts(made.pod))
        return std::unexpected(*mistake);
    }
    return std::move(pods_);
  }

 private:
  // What the members above a value have said.
  struct Above {
    std::string part;
    std::int64_t copies = 1;
    std::optional<Error> misspelt;
  };

  // NOLINTNEXTLINE(misc-no-recursion): the parser has limited the depth.
  void Visit(std::string_view key, const Json& value, const Json& metadata, Above above) {
    if (key != "spec" && key != "template") above.part = Shorten(key, 63);
    for (const Json& item : ItemsOf(value))
      Visit(FirstOf({TextAt(item, "name"), TextAt(item, "groupName"), above.part}), item, {}, above);
    if (!LeadsToPod(key, value)) return;
    above.copies = Times(above.copies, CopiesSaidBy(value));
    if (!above.misspelt) above.misspelt = MisspeltCountIn(value);
    if (only_spec_ != nullptr ? &value == only_spec_ : HasContainers(value)) {
      Add(PodWith(key == "spec" ? metadata : At(value, "metadata"), value), above);
      read_.insert({&At(value, "containers"), &At(value, "initContainers")});
    } else if (const Json* resources = only_spec_ == nullptr ? LoneResourcesIn(key, value) : nullptr) {
      AddPartial(value, *resources, above);
    } else {
      for (const auto& member : MembersOf(value)) {
        Above within = above;
        if (member.key() == "workerTemplate") within.copies = Times(above.copies, WorkersOfGroup(value));
        Visit(member.key(), member.value(), At(value, "metadata"), within);
      }
    }
  }

  // So that a count that is of something else is never read.
  // NOLINTNEXTLINE(misc-no-recursion): the parser has limited the depth.
  static bool LeadsToPod(std::string_view key, const Json& value) {
    if (!value.is_object()) return false;
    if (HasContainers(value) || LoneResourcesIn(key, value) != nullptr) return true;
    for (const auto& member : MembersOf(value)) {
      if (LeadsToPod(member.key(), member.value())) return true;
      for (const Json& item : ItemsOf(member.value())) {
        if (LeadsToPod("", item)) return true;
      }
    }
    return false;
  }

  static std::int64_t Times(std::int64_t a, std::int64_t b) { return std::min(a * b, kMostCount); }

  std::optional<std::int64_t> CountAt(const Json& value, const char* field) {
    const Json& written = At(value, field);
    const auto count = written.is_string() ? ParseInteger(TextOf(written)) : IntegerOf(written);
    if (count && *count >= 0) return std::min(*count, kMostCount);
    if (!written.is_null() && !mistake_) {
      mistake_ = InvalidError(fmt::format("{} is {}", field, Shorten(ToPrintableText(written), 40)),
                              "write a whole number")
                     .error();
    }
    return std::nullopt;
  }

  // At the start, before any autoscaler has acted.
  std::int64_t CopiesSaidBy(const Json& value) {
    const std::optional<std::int64_t> least = CountAt(value, "minReplicas");
    const std::int64_t replicas =
        std::max(CountAt(value, "replicas").value_or(least.value_or(1)), least.value_or(0));
    const std::int64_t at_once = CountAt(value, "parallelism").value_or(1);
    std::int64_t copies = Times(replicas, std::min(at_once, CountAt(value, "completions").value_or(at_once)));
    for (const char* field : {"numOfHosts", "numNodes"})
      copies = Times(copies, CountAt(value, field).value_or(1));
    if (object_.Group() != "serving.knative.dev") return copies;
    for (const char* key :
         {"autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/minScale",
          "autoscaling.knative.dev/initial-scale", "autoscaling.knative.dev/initialScale"}) {
      copies = std::max(copies, CountAt(At(value, "metadata", "annotations"), key).value_or(1));
    }
    return copies;
  }

  // A LeaderWorkerSet's size counts the leader, which is made from the workers' template if it has none.
  std::int64_t WorkersOfGroup(const Json& group) {
    const std::int64_t size = CountAt(group, "size").value_or(1);
    return At(group, "leaderTemplate").is_object() ? std::max<std::int64_t>(size - 1, 0) : size;
  }

  void Add(Json pod, const Above& above) {
    // Another controller may well have a member that is spelt like one of Kubernetes'.
    const bool is_built_in = object_.IsBuiltIn();
    if (above.misspelt && !is_built_in) pods_.notes.push_back(above.misspelt->Text());
    std::optional<Error> flaw = above.misspelt && is_built_in ? above.misspelt : FlawOfPod(pod, is_built_in);
    pods_.templates.push_back(
        {.part = above.part, .pod = std::move(pod), .copies = above.copies, .flaw = std::move(flaw)});
  }

  void AddPartial(const Json& owner, const Json& resources, const Above& above) {
    JsonObject spec;
    for (const char* member : {"nodeSelector", "affinity", "tolerations", "schedulerName", "runtimeClassName",
                               "priorityClassName", "serviceAccountName"}) {
      if (!At(owner, member).is_null()) spec[member] = At(owner, member);
    }
    spec["containers"].emplace_array().emplace_back(JsonObject{{"name", "main"}, {"resources", resources}});
    Add(PodWith({}, spec), above);
    read_.insert(&resources);
    pods_.templates.back().is_partial = true;
  }

  // For the kinds that Kubernetes does not define as workloads.
  void PassOverTheRest() {
    const auto asks = [](const PodTemplate& made) { return !FindGpuMention(made.pod).empty(); };
    const bool has_containers = !pods_.templates.empty();
    // Many an operator's objects have containers that only adjust the pods that it makes.
    if (HasNoCountOfPods(object_) || std::ranges::none_of(pods_.templates, asks)) {
      pods_ = {};
      read_.clear();
    }
    std::string mention = FindGpuMention(object_.json, read_);
    if (!mention.empty() || (has_containers && pods_.templates.empty()))
      pods_.passed_over = std::move(mention);
  }

  const Object& object_;
  const Json* only_spec_ = nullptr;  // Of one of Kubernetes' own workloads.
  Pods pods_;
  std::set<const Json*> read_;  // What `pods_` was made from.
  std::optional<Error> mistake_;
};

}  // namespace

Result<Pods> PodsOf(const Object& object) {
  if (OnlyDescribesResources(object)) return Pods();
  return TemplateFinder(object).Find();
}

}  // namespace gpuslice::manifests
