#include "kube/api.h"

#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "base/url.h"

namespace gpuslice::kube {
namespace {

std::string NamespacePath(const std::string& ns) { return "/api/v1/namespaces/" + UrlEncode(ns) + "/"; }

std::expected<std::string, Failure> ListPages(Client& client, const std::string& path, Duration timeout,
                                              const std::function<void(const Json&)>& on_item) {
  std::string next;
  while (true) {
    const Reply reply =
        client.Do({.path = next.empty() ? path : path + "&continue=" + UrlEncode(next), .timeout = timeout});
    if (!reply) return std::unexpected(reply.error());
    const auto page = ParseJson(*reply);
    if (!page || !At(*page, "metadata").is_object()) {
      return std::unexpected(
          Failure{.message = "the server's answer is not a Kubernetes list; check the kubeconfig's server"});
    }
    for (const Json& item : ItemsOf(At(*page, "items"))) on_item(item);
    next = TextAt(*page, "metadata", "continue");
    if (next.empty()) return TextAt(*page, "metadata", "resourceVersion");
  }
}

// The newest version of any object of the kind. Listing one name costs etcd one key.
std::expected<std::string, Failure> PresentVersion(Client& client, const std::string& resource,
                                                   Duration timeout) {
  const Collection one_name{
      .resource = resource, .field_selector = FieldIs("metadata.name", "none"), .ns = "default"};
  return ListPages(client, PathOf(one_name), timeout, [](const Json&) {});
}

}  // namespace

Collection AllNodes() { return {.resource = "nodes"}; }

Collection OneNode(const std::string& name) {
  return {.resource = "nodes", .field_selector = FieldIs("metadata.name", name)};
}

Collection UnfinishedPods() {
  return {.resource = "pods", .field_selector = "status.phase!=Succeeded,status.phase!=Failed"};
}

Collection PodsOnNode(const std::string& name) {
  return {.resource = "pods", .field_selector = FieldIs("spec.nodeName", name), .prefers_cache = true};
}

Collection ConfigMapsIn(const std::string& ns) { return {.resource = "configmaps", .ns = ns}; }

Collection AllQuotas() { return {.resource = "resourcequotas"}; }

Collection AllResourceClaims() {
  return {.resource = "resourceclaims", .group = kResourceGroup, .is_optional = true};
}

std::string FieldIs(const std::string& field, const std::string& value) {
  return field + "=" + absl::StrReplaceAll(value, {{"\\", "\\\\"}, {",", "\\,"}, {"=", "\\="}});
}

std::string PathOf(const Collection& collection) {
  return (collection.group.empty() ? "/api/v1/" : "/apis/" + collection.group + "/") +
         (collection.ns.empty() ? "" : "namespaces/" + UrlEncode(collection.ns) + "/") + collection.resource +
         "?fieldSelector=" + UrlEncode(collection.field_selector) +
         (collection.label_selector.empty() ? "" : "&labelSelector=" + UrlEncode(collection.label_selector));
}

std::expected<std::string, Failure> List(Client& client, const Collection& collection,
                                         Duration timeout_per_page, const std::function<void()>& on_start,
                                         const std::function<void(const Json&)>& on_item) {
  // Before Kubernetes 1.31, a list that names no version or has a limit is read from etcd, and one at version
  // 0 can be stale. The cache of an idle cluster never reaches the present version, so it gets only a moment.
  if (collection.prefers_cache) {
    on_start();
    auto version = PresentVersion(client, collection.resource, timeout_per_page);
    if (!version && version.error().status == 0) return version;
    version = version.and_then([&](const std::string& present) {
      return ListPages(
          client,
          PathOf(collection) + "&resourceVersionMatch=NotOlderThan&resourceVersion=" + UrlEncode(present),
          std::min(timeout_per_page, Duration(500)), on_item);
    });
    if (version) return version;
  }
  const std::string path = PathOf(collection) + "&limit=" + std::to_string(collection.page_size);
  for (int tries = 1;; ++tries) {
    on_start();
    auto version = ListPages(client, path, timeout_per_page, on_item);
    if (version || version.error().status != 410 || tries == 3) return version;
  }
}

Result<Ref> RefInFlag(std::string_view flag, std::string_view text) {
  if (text.empty()) return Ref();
  const std::vector<std::string> parts = Split(text, '/');
  if (parts.size() != 2) return InvalidError(fmt::format(R"({} takes NAMESPACE/NAME, not "{}")", flag, text));
  return Ref{.ns = parts[0], .name = parts[1]};
}

Result<Json> DocumentIn(const Reply& reply) {
  return reply ? ParseJson(*reply) : std::unexpected(ErrorOf(reply.error()));
}

std::string SecretPath(const std::string& ns, const std::string& name) {
  return NamespacePath(ns) + "secrets/" + UrlEncode(name);
}

std::string MutatingWebhooksPath(const std::string& name) {
  return "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/" + UrlEncode(name);
}

std::string EventsPath(const std::string& ns) { return NamespacePath(ns) + "events"; }

std::string PodPath(const Ref& pod) { return NamespacePath(pod.ns) + "pods/" + UrlEncode(pod.name); }

std::string ResourceGroupPath(const std::string& ns, const std::string& resource, const std::string& name) {
  return std::string("/apis/") + kResourceGroup + (ns.empty() ? "" : "/namespaces/" + UrlEncode(ns)) + "/" +
         resource + (name.empty() ? "" : "/" + UrlEncode(name));
}

Call CreatePod(const std::string& ns, const Json& pod, bool is_dry_run) {
  return {.method = "POST",
          .path = NamespacePath(ns) + (is_dry_run ? "pods?dryRun=All" : "pods"),
          .body = ToText(pod)};
}

Call EvictPod(const Ref& pod, bool is_dry_run) {
  const JsonObject eviction = {
      {"apiVersion", "policy/v1"},
      {"kind", "Eviction"},
      {"metadata", {{"namespace", pod.ns}, {"name", pod.name}}},
      {"deleteOptions", JsonObject{{"preconditions", JsonObject{{"uid", pod.uid}}}}}};
  return {.method = "POST",
          .path = PodPath(pod) + (is_dry_run ? "/eviction?dryRun=All" : "/eviction"),
          .body = ToText(eviction),
          .timeout = std::chrono::seconds(10),
          .waits_out_429 = false};
}

Call ReviewOwnAccess(const JsonObject& attributes) {
  return {.method = "POST",
          .path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
          .body = ToText(JsonObject{{"spec", JsonObject{{"resourceAttributes", attributes}}}})};
}

bool IsAllowed(const Reply& reply) {
  return At(DocumentIn(reply).value_or(nullptr), "status", "allowed") == true;
}

Call DeletePod(const Ref& pod) {
  const JsonObject options = {{"preconditions", JsonObject{{"uid", pod.uid}}}};
  return {.method = "DELETE", .path = PodPath(pod), .body = ToText(options)};
}

Call GetPod(const Ref& pod, Duration timeout) { return {.path = PodPath(pod), .timeout = timeout}; }

Call GetResourceClaim(const std::string& ns, const std::string& name, Duration timeout) {
  return {.path = ResourceGroupPath(ns, "resourceclaims", name), .timeout = timeout};
}

Call BindPod(const Ref& pod, const std::string& node, const JsonObject& annotations, Duration timeout) {
  const JsonObject binding = {
      {"apiVersion", "v1"},
      {"kind", "Binding"},
      {"metadata",
       {{"namespace", pod.ns}, {"name", pod.name}, {"uid", pod.uid}, {"annotations", annotations}}},
      {"target", {{"kind", "Node"}, {"name", node}}}};
  return {.method = "POST", .path = PodPath(pod) + "/binding", .body = ToText(binding), .timeout = timeout};
}

Call AnnotatePod(const Ref& pod, const JsonObject& annotations, Duration timeout,
                 const std::string& version) {
  JsonObject metadata = {{"uid", pod.uid}, {"annotations", annotations}};
  if (!version.empty()) metadata["resourceVersion"] = version;
  const JsonObject patch = {{"metadata", metadata}};
  return {.method = "PATCH", .path = PodPath(pod), .body = ToText(patch), .timeout = timeout};
}

Call PatchNode(const std::string& node, const Json& patch) {
  return {.method = "PATCH", .path = "/api/v1/nodes/" + UrlEncode(node), .body = ToText(patch)};
}

Call PatchNodeStatus(const std::string& node, const Json& patch, Duration timeout) {
  return {.method = "PATCH",
          .path = "/api/v1/nodes/" + UrlEncode(node) + "/status",
          .body = ToText(patch),
          .timeout = timeout};
}

}  // namespace gpuslice::kube
