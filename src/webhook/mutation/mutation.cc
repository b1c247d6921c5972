#include "webhook/mutation/mutation.h"

#include <fmt/format.h>

#include "api/admission.h"
#include "api/compat/gpushare.h"
#include "api/compat/hami.h"
#include "api/compat/volcano_vgpu.h"
#include "api/ignored.h"
#include "api/limiter_place.h"
#include "api/pod.h"
#include "base/text.h"
#include "base/threads.h"
#include "webhook/mutation/conversion.h"
#include "webhook/mutation/mig_names.h"

namespace gpuslice::webhook {
namespace {

constexpr const char* kHamisScheduler = "hami-scheduler";

// A pod with the changes made so far, and those as a patch. Containers are named by their slot, and the
// ephemeral ones follow the others.
class Draft {
 public:
  explicit Draft(Json pod)
      : pod_(std::move(pod)),
        init_count_(ItemsOf(At(pod_, "spec", "initContainers")).size()),
        lasting_count_(ContainersOf(pod_).size()) {}

  [[nodiscard]] const Json& pod() const { return pod_; }
  [[nodiscard]] const Json& Container(std::size_t slot) const { return pod_.at_pointer(PathOf(slot)); }

  // The parent of `path` must be an object.
  void Set(const std::string& path, const Json& value) {
    pod_.set_at_pointer(path, value);
    outcome_.patch.push_back(JsonObject{{"op", "add"}, {"path", path}, {"value", value}});
  }
  void SetIn(std::size_t slot, const std::string& member, const Json& value) {
    Set(PathOf(slot) + member, value);
  }

  // Copies the containers' resources, the resourceClaims and the annotations of `from`, where they differ.
  void SetRequests(const Json& from) {
    const std::vector<const Json*> containers = ContainersOf(from);
    for (std::size_t slot = 0; slot < containers.size(); ++slot) {
      const Json& resources = At(*containers[slot], "resources");
      if (resources != At(Container(slot), "resources")) SetIn(slot, "/resources", resources);
    }
    if (const Json& claims = At(from, "spec", "resourceClaims"); claims != At(pod_, "spec", "resourceClaims"))
      Set("/spec/resourceClaims", claims);
    if (const Json& annotations = At(from, "metadata", "annotations");
        annotations != At(pod_, "metadata", "annotations"))
      Set("/metadata/annotations", annotations);
  }

  void Warn(std::string text) { outcome_.warnings.push_back(std::move(text)); }
  void Warn(std::size_t slot, std::string_view text) {
    Warn(AboutContainer(TextAt(Container(slot), "name"), text));
  }

  Outcome Finish() && {
    outcome_.pod = std::move(pod_);
    return std::move(outcome_);
  }

 private:
  [[nodiscard]] std::string PathOf(std::size_t slot) const {
    return slot < lasting_count_ ? ContainerPath(slot, init_count_)
                                 : fmt::format("/spec/ephemeralContainers/{}", slot - lasting_count_);
  }

  Json pod_;
  std::size_t init_count_;
  std::size_t lasting_count_;
  Outcome outcome_;
};

// Those of the containers that a call adds: all of a new pod's, or else its new ephemeral ones. The others
// can no longer be changed.
std::vector<std::size_t> NewSlots(const Json& pod, const Json& old_pod) {
  std::vector<std::size_t> slots;
  std::size_t slot = 0;
  for (const char* list : {"initContainers", "containers", "ephemeralContainers"}) {
    std::set<std::string_view> old_names;
    for (const Json& old : ItemsOf(At(old_pod, "spec", list))) old_names.insert(TextOf(At(old, "name")));
    for (const Json& container : ItemsOf(At(pod, "spec", list))) {
      if (!old_names.contains(TextOf(At(container, "name")))) slots.push_back(slot);
      ++slot;
    }
  }
  return slots;
}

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

// A mirror pod only shows what the kubelet runs from a file.
bool IsMirror(const Json& pod) { return AnnotationOf(pod, "kubernetes.io/config.mirror").has_value(); }

void WarnOfPrivileged(const Json& old_pod, Draft& draft) {
  for (const std::size_t slot : NewSlots(draft.pod(), old_pod)) {
    if (At(draft.Container(slot), "securityContext", "privileged") == true)
      draft.Warn(slot, "is privileged, so it can open every card of its node and not only those of its pod");
  }
}

// In any system's spelling, known to us or not, or by a claim. Three resources only qualify a request.
bool AsksAnyoneForGpu(const Json& container) {
  const Json& limits = At(container, "resources", "limits");
  const auto is_gpu = [&](const auto& limit) {
    const std::string_view name = limit.key();
    if (name == hami::kPriority || name == volcano_vgpu::kCores || name == gpushare::kCount) return false;
    return IsNameOfSomeGpu(name) && QuantityAt(limits, name) > 0;
  };
  return std::ranges::any_of(MembersOf(limits), is_gpu) ||
         !ItemsOf(At(container, "resources", "claims")).empty();
}

bool HasGpuContainer(const Json& pod) {
  return std::ranges::any_of(ContainersOf(pod),
                             [](const Json* container) { return AsksAnyoneForGpu(*container); });
}

// Returns whether that changed the container.
bool HideCardsFrom(std::size_t slot, Draft& draft) {
  if (AsksAnyoneForGpu(draft.Container(slot))) return false;
  const std::span<const Json> before = ItemsOf(At(draft.Container(slot), "env"));
  const auto shows_cards = [](const Json& variable) {
    return IsVisibleDevices(variable) && !HidesCards(variable);
  };
  if (std::ranges::any_of(before, shows_cards)) {
    draft.Warn(slot, fmt::format("asks for no GPU, so its {} was set to void", kVisibleDevices));
  } else if (std::ranges::any_of(before, IsVisibleDevices)) {
    return false;
  }
  JsonArray variables = OtherVariables(draft.Container(slot));
  variables.push_back(JsonObject{{"name", kVisibleDevices}, {"value", "void"}});
  draft.SetIn(slot, "/env", variables);
  return true;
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

// An injector's LD_PRELOAD would win over the agent's, so ours is added to it.
void KeepLimiterLoaded(std::size_t slot, Draft& draft) {
  const LimiterPlace place = PlaceLimiterIn(draft.Container(slot));
  if (!place.needs_variable) return;
  draft.Warn(
      slot,
      fmt::format("mounts over {}, so its GPU memory limit is loaded by {}, which its programs must keep; "
                  "a value from its image is replaced",
                  kPreloadPath, kPreloadVariable));
  if (!place.sets_variable || place.names_library) return;
  JsonArray variables = At(draft.Container(slot), "env").as_array();
  const auto is_it = [](const Json& variable) { return TextOf(At(variable, "name")) == kPreloadVariable; };
  Json& last = std::ranges::find_last_if(variables, is_it).front();
  if (At(last, "valueFrom").is_null()) {
    last.as_object()["value"] = place.Library() + ":" + TextAt(last, "value");
  } else {
    variables.push_back(
        JsonObject{{"name", kPreloadVariable}, {"value", place.Library() + ":$(LD_PRELOAD)"}});
  }
  draft.SetIn(slot, "/env", variables);
}

void PrepareForCards(const std::vector<ContainerRequest>& ours, const Rules& rules, Draft& draft) {
  for (const ContainerRequest& container : ours) {
    KeepLimiterLoaded(container.slot, draft);
    if (!container.overrides_visible_devices) continue;
    draft.SetIn(container.slot, "/env", OtherVariables(draft.Container(container.slot)));
    draft.Warn(container.slot,
               fmt::format("set {}, which would override the card that it is given, so that was removed",
                           kVisibleDevices));
  }
  WarnOfPrivileged({}, draft);
  Route(rules.scheduler, rules, draft);
  if (!rules.runtime_class.empty() && TextAt(draft.pod(), "spec", "runtimeClassName").empty()) {
    draft.Set("/spec/runtimeClassName", Json(rules.runtime_class));
  }
  if (const Json& labels = At(draft.pod(), "metadata", "labels"); At(labels, kGpuPodLabel).is_null()) {
    draft.Set("/metadata/labels", With(labels, kGpuPodLabel, "true"));
  }
}

// Adds each container that uses a claim for our cards to `ours`. Returns whether some claim does not exist
// yet.
bool AdmitClaims(const std::map<std::string, Claim>& claims, Admitted& admitted) {
  const Pod joined = WithUnallocatedClaims(ReadPod(admitted.pod), claims);
  if (!HasClaimForGpu(joined)) return joined.awaits_claim;
  admitted.refusal = joined.request.flaw.Text();
  admitted.request.warnings = joined.request.warnings;
  for (const PodClaim& entry : ClaimsOf(joined)) {
    const auto part = std::ranges::find_if(joined.request.containers, [&](const ContainerRequest& it) {
      return it.name.starts_with(entry.name + "/");
    });
    if (part == joined.request.containers.end()) continue;
    if (entry.users.empty()) {
      admitted.request.warnings.push_back(fmt::format(
          "no container lists the claim {} in its resources.claims, so none gets its cards", entry.name));
    }
    for (const PodClaim::User& user : entry.users) {
      if (std::ranges::contains(admitted.ours, user.slot, &ContainerRequest::slot)) continue;
      ContainerRequest& added = admitted.ours.emplace_back(*part);
      added.name = user.container;
      added.slot = user.slot;
      added.overrides_visible_devices =
          std::ranges::any_of(ItemsOf(At(*ContainersOf(admitted.pod)[user.slot], "env")), IsVisibleDevices);
    }
  }
  return joined.awaits_claim || admitted.ours.empty();
}

// Another scheduler, such as Volcano's, reads the pod's resources itself.
void Convert(const Admitted& admitted, const Rules& rules, const CardKinds& cards, Draft& draft) {
  const std::string scheduler = TextAt(draft.pod(), "spec", "schedulerName");
  const std::string why = scheduler == rules.scheduler || std::ranges::contains(rules.routed_from, scheduler)
                              ? WhyNotConvertible(admitted, cards)
                              : "it names the scheduler " + Printable(Shorten(scheduler, 63));
  if (why.empty()) {
    draft.SetRequests(Converted(admitted, cards, fmt::format("{:08x}{:08x}", RandomSeed(), RandomSeed())));
  } else {
    draft.Warn(fmt::format(
        "the pod gets no ResourceClaim, and so would not survive a reboot of its node, because {}", why));
  }
}

}  // namespace

ChangedPod WithDefaults(const Json& pod, const Rules& rules, const NamespaceRules& ns) {
  ChangedPod defaulted = rules.serves_mig_names ? ReplaceMigNames(pod) : ChangedPod{.pod = pod};
  if (!defaulted.refusal.empty()) return defaulted;
  defaulted = ApplyDefaultMemory(std::move(defaulted.pod), ns.default_memory, rules.spellings);
  ChangedPod by_hami = ApplyHamiDefaults(std::move(defaulted.pod), rules.hami_defaults);
  defaulted.pod = std::move(by_hami.pod);
  defaulted.warnings.append_range(by_hami.warnings);
  return defaulted;
}

Outcome PrepareGpuPod(const Json& pod, const Rules& rules, const std::set<std::string>& status_only,
                      const NamespaceRules& ns, const CardKinds& cards) {
  if (IsMirror(pod)) return {};
  ChangedPod defaulted = WithDefaults(Unconverted(pod), rules, ns);
  if (!defaulted.refusal.empty()) return {.refusal = defaulted.refusal};
  const Admitted by_resources = Admit(std::move(defaulted.pod), rules.spellings, status_only);
  Admitted admitted = by_resources;
  const bool may_claim_cards = admitted.refusal.empty() && ns.claims && AdmitClaims(*ns.claims, admitted);
  if (!admitted.refusal.empty()) return {.refusal = admitted.refusal};
  if (!admitted.ours.empty() && !ns.quota.empty() && !TextAt(pod, "spec", "nodeName").empty()) {
    return {.refusal = fmt::format("the pod sets nodeName, so it would skip the scheduler that holds the "
                                   "namespace to ResourceQuota {}; "
                                   "use a nodeSelector on kubernetes.io/hostname",
                                   ns.quota)};
  }

  Draft draft(pod);
  for (const ContainerRequest& container : admitted.ours) {
    if (const LimiterPlace place = PlaceLimiterIn(draft.Container(container.slot)); place.folder.empty())
      return {.refusal = AboutContainer(container.name, place.Flaw())};
    if (const std::string why = cards.WhyTooSmall(container, admitted.request.selectors); !why.empty())
      draft.Warn(container.slot, why);
  }
  draft.SetRequests(admitted.pod);
  for (const std::size_t slot : admitted.zero_slots) HideCardsFrom(slot, draft);
  if (!admitted.ours.empty()) {
    PrepareForCards(admitted.ours, rules, draft);
    if (rules.converts_pods && !by_resources.ours.empty()) Convert(by_resources, rules, cards, draft);
  } else if (may_claim_cards) {
    Route(rules.scheduler, rules, draft);
  } else if (!admitted.zero_slots.empty() && TextAt(pod, "spec", "schedulerName") == kHamisScheduler) {
    Route(kDefaultScheduler, rules, draft);  // HAMi's is gone, and this pod needs none of ours.
  }
  for (const std::string& warning : defaulted.warnings) draft.Warn(warning);
  for (const std::string& warning : admitted.request.warnings) draft.Warn(warning);
  return std::move(draft).Finish();
}

Outcome CheckEphemeralContainers(const Json& pod, const Json& old_pod, const Rules& rules) {
  Draft draft(pod);
  if (!Admit(pod, rules.spellings, {}).ours.empty()) WarnOfPrivileged(old_pod, draft);
  return std::move(draft).Finish();
}

Outcome CheckSkippedPod(const Json& pod, const Rules& rules, const std::set<std::string>& status_only) {
  if (IsMirror(pod)) return {};
  const Admitted admitted = Admit(pod, rules.spellings, status_only);
  if (!admitted.refusal.empty()) return {.refusal = admitted.refusal};
  if (admitted.ours.empty() && admitted.zero_slots.empty()) return {};
  std::string flaw = FlawWithoutWebhook(ReadPod(pod).request, status_only).Text();
  if (flaw.empty() && !admitted.ours.empty() && !rules.runtime_class.empty() &&
      TextAt(pod, "spec", "runtimeClassName").empty()) {
    flaw = "the pod would start with no card; add runtimeClassName: " + rules.runtime_class + " to its spec";
  }
  if (flaw.empty()) return {};
  return {.refusal = fmt::format("gpuslice changes no pod in namespace {}, where {}",
                                 Printable(Shorten(TextAt(pod, "metadata", "namespace"), 63)), flaw)};
}

Outcome RouteOtherPod(const Json& pod, const Rules& rules) {
  Draft draft(pod);
  if (!HasGpuContainer(pod) && !HasItsNode(pod)) Route(rules.others_scheduler, rules, draft);
  return std::move(draft).Finish();
}

Outcome HideCards(const Json& pod, const Rules& rules, const Json& old_pod) {
  const bool is_another_systems = HasGpuContainer(pod) && Admit(pod, rules.spellings, {}).ours.empty() &&
                                  At(pod, "metadata", "labels", kGpuPodLabel).is_null();
  if (is_another_systems || IsMirror(pod)) return {};
  Draft draft(pod);
  bool has_changed = false;
  for (const std::size_t slot : NewSlots(pod, old_pod)) has_changed |= HideCardsFrom(slot, draft);
  if (std::string warning = WarningOfHamisOptOut(pod); has_changed && !warning.empty())
    draft.Warn(std::move(warning));
  return std::move(draft).Finish();
}

}  // namespace gpuslice::webhook
