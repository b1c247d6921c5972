#include "cli/pod_query.h"

#include <fmt/format.h>

#include <array>

#include "api/fields/fields.h"
#include "base/text.h"

namespace gpuslice::cli {
namespace {

using FoundPods = Result<std::vector<Json>>;

struct WorkloadKind {
  std::string_view name;  // In lower case, as are kubectl's other names for it.
  std::string_view short_name;
  std::string_view group;
};

constexpr auto kWorkloadKinds = std::to_array<WorkloadKind>({
    {.name = "deployment", .short_name = "deploy", .group = "apps/v1"},
    {.name = "statefulset", .short_name = "sts", .group = "apps/v1"},
    {.name = "daemonset", .short_name = "ds", .group = "apps/v1"},
    {.name = "replicaset", .short_name = "rs", .group = "apps/v1"},
    {.name = "replicationcontroller", .short_name = "rc"},
    {.name = "job", .group = "batch/v1"},
    {.name = "cronjob", .short_name = "cj", .group = "batch/v1"},
});

// `typed` is in lower case, and has no group.
bool NamesKind(const std::string& typed, std::string_view kind) {
  return typed == kind || typed == std::string(kind) + "s";
}

const WorkloadKind* WorkloadKindNamed(const std::string& typed) {
  const auto* found = std::ranges::find_if(kWorkloadKinds, [&](const WorkloadKind& kind) {
    return NamesKind(typed, kind.name) || (!typed.empty() && typed == kind.short_name);
  });
  return found != kWorkloadKinds.end() ? found : nullptr;
}

// Kubernetes names a Deployment's ReplicaSets and a CronJob's Jobs after it, so the pod alone tells.
bool IsOwnedBy(const Json& pod, const std::string& kind, const std::string& name) {
  return std::ranges::any_of(ItemsOf(At(pod, "metadata", "ownerReferences")), [&](const Json& owner) {
    const std::string owner_kind = Lowercase(TextAt(owner, "kind"));
    const std::string owner_name = TextAt(owner, "name");
    const std::size_t dash = owner_name.rfind('-');
    if (kind == "deployment") {
      return owner_kind == "replicaset" && owner_name.substr(0, dash) == name &&
             owner_name.substr(dash + 1) == TextAt(pod, "metadata", "labels", "pod-template-hash");
    }
    if (kind == "cronjob") {
      return owner_kind == "job" && owner_name.substr(0, dash) == name &&
             ParseInteger(owner_name.substr(dash + 1));
    }
    return NamesKind(kind, owner_kind) && owner_name == name;
  });
}

FoundPods ListPods(kube::Client& client, kube::Collection pods,
                   const std::function<bool(const Json&)>& is_wanted) {
  pods.resource = "pods";
  pods.page_size = 500;
  return kube::ListAs<Json>(
             client, pods, kPageTimeout,
             [&](const Json& pod) { return is_wanted(pod) ? std::optional(Detached(pod)) : std::nullopt; })
      .transform_error(kube::ErrorOf);
}

bool AnyPod(const Json& /*pod*/) { return true; }

FoundPods PodsNamed(kube::Client& client, const std::string& ns, const std::string& name) {
  if (ns.empty()) {
    FoundPods found = ListPods(client, {.field_selector = kube::FieldIs("metadata.name", name)}, AnyPod);
    if (!found || !found->empty()) return found;
    return NotFoundError("no namespace has a pod \"" + name + "\"", "kubectl get pods -A lists them");
  }
  const Result<Json> pod = kube::DocumentIn(client.Do(kube::GetPod({.ns = ns, .name = name}, kPageTimeout)));
  if (pod) return std::vector<Json>(1, *pod);
  if (pod.error().code != Error::Code::kNotFound) return std::unexpected(pod.error());
  return NotFoundError(fmt::format("namespace {} has no pod \"{}\"", ns, name),
                       "give its namespace with -n, or -A to look in all. For a workload's pods, write its "
                       "kind too, as in deploy/NAME");
}

Error WhyWorkloadHasNoPods(kube::Client& client, const WorkloadKind& kind, const std::string& ns,
                           const std::string& name) {
  const kube::Collection collection{.resource = std::string(kind.name) + "s",
                                    .field_selector = kube::FieldIs("metadata.name", name),
                                    .ns = ns,
                                    .group = std::string(kind.group)};
  const auto found = kube::ListAs<Json>(client, collection, kPageTimeout, Detached);
  if (found && found->empty()) {
    return ns.empty() ? NotFoundError(fmt::format(R"(no namespace has a {} "{}")", kind.name, name),
                                      fmt::format("kubectl get {} -A lists them", collection.resource))
                            .error()
                      : NotFoundError(fmt::format(R"(namespace {} has no {} "{}")", ns, kind.name, name),
                                      "give its namespace with -n, or -A to look in all")
                            .error();
  }
  const Json workload = found ? found->front() : Json();
  const std::string arguments =
      fmt::format("{} {} -n {}", kind.name, ShellWord(name),
                  ShellWord(FirstOf({TextAt(workload, "metadata", "namespace"), ns})));
  Error error{.code = Error::Code::kNotFound,
              .cause = fmt::format(R"({} "{}" has no pods)", kind.name, name),
              .remedy = "see the events in kubectl describe " + arguments};
  if (At(workload, "spec", "replicas") == 0) {
    error.cause += ", because it is scaled to 0";
    error.remedy = fmt::format("run kubectl scale {} --replicas=1", arguments);
  } else if (At(workload, "spec", "suspend") == true) {
    error.cause += ", because it is suspended";
    error.remedy = "set its spec.suspend to false, or wait for the queue that set it";
  } else if (const std::string refusal = TextAt(ConditionOf(workload, "ReplicaFailure"), "message");
             !refusal.empty()) {
    error.cause += ", because the API server refuses them: " + refusal;
    error.remedy = "";
  }
  return error;
}

// `kind` is as typed. One that is not Kubernetes' own is looked for among the pods' owners.
FoundPods PodsOfWorkload(kube::Client& client, const std::string& ns, const std::string& kind,
                         const std::string& name) {
  const WorkloadKind* known = WorkloadKindNamed(kind);
  const std::string full_kind = known != nullptr ? std::string(known->name) : kind;
  FoundPods found =
      ListPods(client, {.ns = ns}, [&](const Json& pod) { return IsOwnedBy(pod, full_kind, name); });
  if (!found || !found->empty()) return found;
  if (known != nullptr) return std::unexpected(WhyWorkloadHasNoPods(client, *known, ns, name));
  return NotFoundError(fmt::format(R"(no pod is owned by a {} "{}")", kind, name),
                       "name a pod or a controller's kind, or select pods with -l");
}

}  // namespace

FoundPods FindPods(const PodQuery& query, const Connection& connection, bool in_all_namespaces) {
  kube::Client& client = *connection.client;
  const std::string ns = in_all_namespaces ? "" : connection.home;
  if (!query.selector.empty()) {
    FoundPods found = ListPods(client, {.ns = ns, .label_selector = query.selector}, AnyPod);
    if (!found || !found->empty()) return found;
    return NotFoundError(
        fmt::format("no pod{} has the labels {}", ns.empty() ? "" : " in namespace " + ns, query.selector),
        "kubectl get pods --show-labels lists them");
  }
  const std::size_t slash = query.target.find('/');
  if (slash == std::string::npos && query.name.empty()) return PodsNamed(client, ns, query.target);
  if (slash != std::string::npos && !query.name.empty())
    return InvalidError("two things to explain are given", "give one, or select pods with -l");
  const std::string prefix = query.target.substr(0, slash);
  const std::string name = slash == std::string::npos ? query.name : query.target.substr(slash + 1);
  if (name.empty()) return InvalidError("the name is missing after the slash", "add it");
  const std::string kind = Lowercase(prefix.substr(0, prefix.find('.')));
  if (NamesKind(kind, "pod") || kind == "po") return PodsNamed(client, ns, name);
  if (slash == std::string::npos) return PodsOfWorkload(client, ns, kind, name);
  // status prints NAMESPACE/POD, and a namespace may be named as a kind is.
  FoundPods pod =
      PodsNamed(client, in_all_namespaces && WorkloadKindNamed(kind) == nullptr ? "" : prefix, name);
  if (pod || pod.error().code == Error::Code::kUnavailable) return pod;
  const FoundPods owned = PodsOfWorkload(client, ns, kind, name);
  return owned || WorkloadKindNamed(kind) != nullptr ? owned : pod;
}

}  // namespace gpuslice::cli
