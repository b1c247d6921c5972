#include "diagnose/forecast/dry_run.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/url.h"

namespace gpuslice::diagnose {
namespace {

using Verdict = DryRun::Verdict;

constexpr const char* kStrictDryRun = "?dryRun=All&fieldValidation=Strict";

DryRun NotAccepted(Verdict verdict, std::string cause, std::string remedy) {
  return {.verdict = verdict, .why = {.cause = std::move(cause), .remedy = std::move(remedy)}};
}

DryRun Undecided(const Error& error) {
  return {
      .why = error.Within("the API server could not try it: ", "try again, and run kubectl gpuslice doctor")};
}

std::string PathOfVersion(const std::string& api_version) {
  const std::size_t slash = api_version.find('/');
  if (slash == std::string::npos) return "/api/" + UrlEncode(api_version);
  return "/apis/" + UrlEncode(api_version.substr(0, slash)) + "/" + UrlEncode(api_version.substr(slash + 1));
}

// Without what the API server wrote on an object that kubectl get has printed.
JsonObject AsWritten(const manifests::Object& object) {
  JsonObject written = object.json.is_object() ? object.json.get_object() : JsonObject();
  written["apiVersion"] = object.api_version;  // A list may have given these two.
  written["kind"] = object.kind;
  if (JsonObject* metadata = written["metadata"].if_object()) {
    for (const char* member : {"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"})
      metadata->erase(member);
  }
  return written;
}

// For a failure that is not the lack of a right. The messages are the API server's.
DryRun RefusalIn(const kube::Failure& failure, const std::string& ns) {
  const std::string& said = failure.message;
  if (failure.status == 404 && said.starts_with("namespaces ")) {
    return NotAccepted(Verdict::kNoNamespace, fmt::format("namespace {} does not exist", ns),
                       fmt::format("run kubectl create namespace {}, or name another", ShellWord(ns)));
  }
  const bool is_refusal =
      failure.status == 400 || failure.status == 403 || failure.status == 413 || failure.status == 422;
  if (!is_refusal || said.contains("does not support dry run")) return Undecided(kube::ErrorOf(failure));
  if (said.contains("exceeded quota: ")) {
    return NotAccepted(Verdict::kOverQuota, said,
                       "ask for less, or have an operator raise that ResourceQuota");
  }
  if (failure.status == 403 || said.contains("denied the request") || said.contains("denied request")) {
    return NotAccepted(Verdict::kDenied, said,
                       "change the manifest to meet that rule, or ask an operator about it");
  }
  if (said.contains("field is immutable") || said.contains("updates may not change") ||
      said.contains("updates to statefulset")) {
    return NotAccepted(Verdict::kInvalid, said,
                       "delete the object that exists first, or give this one another name");
  }
  return NotAccepted(Verdict::kInvalid, said, "mend that part of the manifest");
}

}  // namespace

DryRun DryRunner::Apply(const manifests::Object& object, const std::string& ns) {
  const auto resource = ResourceOf(object, ns);
  if (!resource) return resource.error();
  // Quotas are checked before names, so only a look tells that a pod would not be a further one.
  if (const std::string name = TextAt(object.json, "metadata", "name"); !name.empty()) {
    const Result<Json> live = kube::DocumentIn(Do({.path = resource->path + "/" + UrlEncode(name)}));
    if (live && TextAt(*live, "metadata", "name") == name)
      return Change(object, *resource, AsWritten(object), *live);
  }
  return Write(*resource, "create",
               {.method = "POST", .path = resource->path + kStrictDryRun, .body = ToText(AsWritten(object))});
}

DryRun DryRunner::CreatePod(const Json& pod, const std::string& ns) {
  return Write({.name = "pods", .ns = ns}, "create", kube::CreatePod(ns, pod, /*is_dry_run=*/true));
}

std::expected<DryRunner::Resource, DryRun> DryRunner::ResourceOf(const manifests::Object& object,
                                                                 const std::string& ns) {
  const std::string& version = object.api_version;
  if (version.empty()) {
    return std::unexpected(NotAccepted(Verdict::kUnknown,
                                       "it has no apiVersion, so the API server cannot try it",
                                       "add its apiVersion, which kubectl apply needs too"));
  }
  if (!discovered_.contains(version))
    discovered_.emplace(version, kube::DocumentIn(Do({.path = PathOfVersion(version)})));
  const Result<Json>& served = discovered_.at(version);
  if (!served && served.error().code != Error::Code::kNotFound)
    return std::unexpected(Undecided(served.error()));
  for (const Json& entry : served ? ItemsOf(At(*served, "resources")) : std::span<const Json>()) {
    const std::string name = TextAt(entry, "name");
    if (TextAt(entry, "kind") != object.kind || name.contains('/')) continue;
    const std::string within = At(entry, "namespaced") == true ? ns : "";
    return Resource{
        .group = object.Group(),
        .name = name,
        .ns = within,
        .path = fmt::format("{}{}/{}", PathOfVersion(version),
                            within.empty() ? "" : "/namespaces/" + UrlEncode(within), UrlEncode(name))};
  }
  const std::string cause = fmt::format("the cluster does not serve the kind {} in {}", object.kind, version);
  if (object.IsBuiltIn()) {
    return std::unexpected(NotAccepted(Verdict::kInvalid, cause,
                                       "write the apiVersion that kubectl api-resources gives for it"));
  }
  return std::unexpected(NotAccepted(Verdict::kUnknown, cause + ", so only its pods can be tried",
                                     "install its controller before you apply it, or mend its apiVersion"));
}

// Server-side apply would keep members that kubectl apply removes, such as the rollingUpdate of a Deployment
// that changes to Recreate. So the object is replaced, unless the API server has filled in parts that must
// stay.
DryRun DryRunner::Change(const manifests::Object& object, const Resource& resource, JsonObject wanted,
                         const Json& live) {
  const bool is_merged = object.Is("Pod") || object.Is("Job");
  // Only Kubernetes' own kinds can be replaced without a version.
  if (!object.IsBuiltIn())
    wanted["metadata"].as_object()["resourceVersion"] = At(live, "metadata", "resourceVersion");
  // An autoscaler's count stays.
  if (JsonObject* spec = wanted["spec"].if_object();
      spec != nullptr && !At(live, "spec", "replicas").is_null())
    spec->emplace("replicas", At(live, "spec", "replicas"));
  DryRun changed = Write(resource, is_merged ? "patch" : "update",
                         {.method = is_merged ? "PATCH" : "PUT",
                          .path = resource.path + "/" + UrlEncode(object.name) + kStrictDryRun,
                          .body = ToText(wanted),
                          .is_strategic = true});
  changed.live = live;
  return changed;
}

DryRun DryRunner::Write(const Resource& resource, const std::string& verb, const kube::Call& call) {
  const kube::Reply reply = Do(call);
  if (reply) {
    Result<Json> stored = ParseJson(*reply);
    return stored ? DryRun{.verdict = Verdict::kAccepted, .stored = std::move(*stored)}
                  : Undecided(stored.error());
  }
  const bool exists_unseen = reply.error().status == 409 && verb == "create";
  if (!exists_unseen && (reply.error().status != 403 || May(resource, verb)))
    return RefusalIn(reply.error(), resource.ns);
  return NotAccepted(
      Verdict::kUnknown,
      fmt::format("the API server cannot try it, because you lack the right to {} {} in namespace {}",
                  exists_unseen ? "get" : verb, resource.name, resource.ns),
      "ask as a user who has that right; a dry run needs it, and changes nothing");
}

// Admission refuses with 403 too.
bool DryRunner::May(const Resource& resource, const std::string& verb) {
  return kube::IsAllowed(Do(kube::ReviewOwnAccess(
      {{"verb", verb}, {"group", resource.group}, {"resource", resource.name}, {"namespace", resource.ns}})));
}

kube::Reply DryRunner::Do(const kube::Call& call) {
  if (no_answer_) return std::unexpected(*no_answer_);
  kube::Reply reply = client_.Do(call);
  if (!reply && reply.error().status == 0) no_answer_ = reply.error();
  return reply;
}

}  // namespace gpuslice::diagnose
