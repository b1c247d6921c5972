#include "webhook/mutation.h"

#include <format>

#include "base/text.h"
#include "dialect/native.h"
#include "dialect/pod.h"
#include "dialect/resources.h"

namespace gpuslice::webhook {
namespace {

// A pod with the changes made so far, and those as a patch. Containers are named by their slot.
class Draft {
 public:
  explicit Draft(Json pod)
      : pod_(std::move(pod)), init_count_(ItemsOf(At(pod_, "spec", "initContainers")).size()) {}

  [[nodiscard]] const Json& pod() const { return pod_; }
  [[nodiscard]] std::size_t Slots() const {
    return init_count_ + ItemsOf(At(pod_, "spec", "containers")).size();
  }
  [[nodiscard]] const Json& Container(std::size_t slot) const { return pod_.at_pointer(PathOf(slot)); }

  // The parent of `path` must be an object.
  void Set(const std::string& path, const Json& value) {
    pod_.set_at_pointer(path, value);
    outcome_.patch.push_back(JsonObject{{"op", "add"}, {"path", path}, {"value", value}});
  }
  void SetIn(std::size_t slot, const std::string& member, const Json& value) {
    Set(PathOf(slot) + member, value);
  }

  void Warn(std::size_t slot, std::string_view text) {
    outcome_.warnings.push_back(
        std::format("container {} {}", Printable(Shorten(TextAt(Container(slot), "name"), 63)), text));
  }

  Outcome Finish() && { return std::move(outcome_); }

 private:
  [[nodiscard]] std::string PathOf(std::size_t slot) const { return ContainerPath(slot, init_count_); }

  Json pod_;
  std::size_t init_count_;
  Outcome outcome_;
};

JsonObject With(const Json& object, std::string_view key, std::string_view value) {
  JsonObject changed = object.is_object() ? object.get_object() : JsonObject();
  changed[key] = value;
  return changed;
}

bool IsVisibleDevices(const Json& variable) { return TextOf(At(variable, "name")) == kVisibleDevices; }

JsonArray OtherVariables(const Json& container) {
  JsonArray others;
  std::ranges::remove_copy_if(ItemsOf(At(container, "env")), std::back_inserter(others), IsVisibleDevices);
  return others;
}

std::vector<ContainerRequest> OurContainers(const Draft& draft, const Rules& rules) {
  std::vector<ContainerRequest> containers = ReadPod(draft.pod()).request.containers;
  std::erase_if(containers, [&](const ContainerRequest& container) {
    return !rules.spellings.contains(container.spelling) &&
           !native::IsUsedBy(draft.Container(container.slot));
  });
  return containers;
}

// A mirror pod only shows what the kubelet runs from a file.
bool IsMirror(const Json& pod) { return AnnotationOf(pod, "kubernetes.io/config.mirror").has_value(); }

void PrepareContainer(const ContainerRequest& container, const std::set<std::string>& status_only,
                      Draft& draft) {
  const std::size_t slot = container.slot;
  if (const std::string count = MissingCount(container, status_only); !count.empty()) {
    for (const std::string list : {"limits", "requests"}) {
      draft.SetIn(slot, "/resources/" + list, With(At(draft.Container(slot), "resources", list), count, "1"));
    }
  }
  if (container.overrides_visible_devices) {
    draft.SetIn(slot, "/env", OtherVariables(draft.Container(slot)));
    draft.Warn(slot,
               std::format("set {}, which would override the card that it is given, so that was removed",
                           kVisibleDevices));
  }
  if (At(draft.Container(slot), "securityContext", "privileged") == true) {
    draft.Warn(slot, "is privileged, so it can open every card of its node and not only its own");
  }
}

// In any system's spelling, known to us or not, or by a claim.
bool AsksAnyoneForGpu(const Json& container) {
  const Json& limits = At(container, "resources", "limits");
  const auto is_gpu = [&](const auto& limit) {
    const std::string_view name = limit.key();
    return (name.contains("gpu") || name.contains("cuda") || name.starts_with("nvidia.com/")) &&
           QuantityAt(limits, name) > 0;
  };
  return std::ranges::any_of(MembersOf(limits), is_gpu) ||
         !ItemsOf(At(container, "resources", "claims")).empty();
}

void Route(const std::string& scheduler, const Rules& rules, Draft& draft) {
  // Another webhook may add a GPU container to a pod that was routed as having none.
  const std::string named = TextAt(draft.pod(), "spec", "schedulerName");
  const bool is_routable =
      std::ranges::contains(rules.routed_from, named) || (!named.empty() && named == rules.others_scheduler);
  if (is_routable && !scheduler.empty() && scheduler != named)
    draft.Set("/spec/schedulerName", Json(scheduler));
}

// A DaemonSet's pod has one node to go to, and a node may need it before anything else can run.
bool HasItsNode(const Json& pod) {
  const auto is_daemon_set = [](const Json& owner) { return TextAt(owner, "kind") == "DaemonSet"; };
  return !TextAt(pod, "spec", "nodeName").empty() ||
         std::ranges::any_of(ItemsOf(At(pod, "metadata", "ownerReferences")), is_daemon_set);
}

}  // namespace

Outcome PrepareGpuPod(const Json& pod, const Rules& rules, const std::set<std::string>& status_only,
                      const std::string& quota) {
  Draft draft(pod);
  const std::vector<ContainerRequest> ours = OurContainers(draft, rules);
  if (ours.empty() || IsMirror(pod)) return {};
  for (const ContainerRequest& container : ours) PrepareContainer(container, status_only, draft);
  const Request request = ReadPod(draft.pod()).request;
  if (!request.flaw.empty()) return {.refusal = request.flaw};
  if (!quota.empty() && !TextAt(pod, "spec", "nodeName").empty()) {
    return {.refusal = std::format("the pod sets nodeName, so it would skip the scheduler that holds the "
                                   "namespace to ResourceQuota {}; "
                                   "use a nodeSelector on kubernetes.io/hostname",
                                   quota)};
  }

  Route(rules.scheduler, rules, draft);
  if (!rules.runtime_class.empty() && TextAt(pod, "spec", "runtimeClassName").empty()) {
    draft.Set("/spec/runtimeClassName", Json(rules.runtime_class));
  }
  if (const Json& labels = At(pod, "metadata", "labels"); At(labels, kGpuPodLabel).is_null()) {
    draft.Set("/metadata/labels", With(labels, kGpuPodLabel, "true"));
  }
  Outcome outcome = std::move(draft).Finish();
  outcome.warnings.insert(outcome.warnings.end(), request.warnings.begin(), request.warnings.end());
  return outcome;
}

Outcome RouteOtherPod(const Json& pod, const Rules& rules) {
  Draft draft(pod);
  for (std::size_t slot = 0; slot < draft.Slots(); ++slot) {
    if (AsksAnyoneForGpu(draft.Container(slot))) return {};
  }
  if (!HasItsNode(pod)) Route(rules.others_scheduler, rules, draft);
  return std::move(draft).Finish();
}

Outcome HideCards(const Json& pod, const Rules& rules) {
  Draft draft(pod);
  std::vector<std::size_t> asking_for_none;
  for (std::size_t slot = 0; slot < draft.Slots(); ++slot) {
    if (!AsksAnyoneForGpu(draft.Container(slot))) asking_for_none.push_back(slot);
  }
  const bool is_another_systems =
      asking_for_none.size() < draft.Slots() && OurContainers(draft, rules).empty();
  if (is_another_systems || IsMirror(pod)) return {};

  const JsonObject hidden = {{"name", kVisibleDevices}, {"value", "void"}};
  for (const std::size_t slot : asking_for_none) {
    const Json& before = At(draft.Container(slot), "env");
    const auto shows_cards = [](const Json& variable) {
      return IsVisibleDevices(variable) && TextAt(variable, "value") != "void" &&
             TextAt(variable, "value") != "none";
    };
    if (std::ranges::any_of(ItemsOf(before), shows_cards)) {
      draft.Warn(slot, std::format("asks for no GPU, so its {} was set to void", kVisibleDevices));
    } else if (std::ranges::any_of(ItemsOf(before), IsVisibleDevices)) {
      continue;
    }
    JsonArray variables = OtherVariables(draft.Container(slot));
    variables.push_back(hidden);
    draft.SetIn(slot, "/env", variables);
  }
  return std::move(draft).Finish();
}

}  // namespace gpuslice::webhook
