#include "webhook/review.h"

#include <absl/strings/escaping.h>

namespace gpuslice::webhook {
namespace {

// The API server has checked the pod's form by now, but anyone who can reach the port can send anything.
bool IsWellFormed(const Json& pod) {
  const auto are_objects = [&](const char* list) {
    return std::ranges::all_of(ItemsOf(At(pod, "spec", list)),
                               [](const Json& container) { return container.is_object(); });
  };
  return At(pod, "metadata").is_object() && At(pod, "spec").is_object() && are_objects("containers") &&
         are_objects("initContainers") && are_objects("ephemeralContainers");
}

Outcome OutcomeOf(const Json& request, const Decide& decide) {
  const Json& object = At(request, "object");
  if (const Json& pod = *PodIn(object); &pod != &object) {
    Outcome outcome = decide(pod, {});
    if (!outcome.refusal.empty()) outcome.warnings.push_back("its pods will be refused: " + outcome.refusal);
    return {.warnings = std::move(outcome.warnings)};
  }
  if (!IsWellFormed(object)) return {};
  if (TextAt(request, "operation") == "CREATE") return decide(object, {});
  const Json& old_pod = At(request, "oldObject");
  return TextAt(request, "subResource") == "ephemeralcontainers" && old_pod.is_object()
             ? decide(object, old_pod)
             : Outcome{};
}

}  // namespace

const Json* PodIn(const Json& object) {
  const Json& job = At(object, "spec", "jobTemplate");
  const Json& pod = At(job.is_null() ? object : job, "spec", "template");
  return IsWellFormed(pod) ? &pod : &object;
}

http::Response Review(const Result<Json>& review, const Decide& decide) {
  if (!review || !At(*review, "request", "uid").is_string()) {
    return {.status = 400,
            .body = "the request's body is " + (review ? "not an AdmissionReview" : review.error().cause) +
                    "; send what the API server sends\n"};
  }
  const Json& request = At(*review, "request");
  const Outcome outcome = OutcomeOf(request, decide);

  JsonObject response = {{"uid", At(request, "uid")}, {"allowed", outcome.refusal.empty()}};
  if (!outcome.refusal.empty()) response["status"] = {{"code", 400}, {"message", outcome.refusal}};
  if (!outcome.patch.empty()) {
    response["patchType"] = "JSONPatch";
    response["patch"] = absl::Base64Escape(ToText(outcome.patch));
  }
  if (!outcome.warnings.empty()) {
    JsonArray& warnings = response["warnings"].emplace_array();
    for (const std::string& warning : outcome.warnings) warnings.emplace_back("gpuslice: " + warning);
  }
  return {.content_type = "application/json",
          .body = ToText(JsonObject{
              {"apiVersion", "admission.k8s.io/v1"}, {"kind", "AdmissionReview"}, {"response", response}})};
}

}  // namespace gpuslice::webhook
