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
         are_objects("initContainers");
}

}  // namespace

http::Response Review(const Result<std::string>& body,
                      const std::function<Outcome(const Json& pod)>& decide) {
  const Result<Json> review = body.and_then(ParseRequestJson);
  if (!review || !At(*review, "request", "uid").is_string()) {
    return {.status = 400,
            .body = "the request's body is " + review.error_or("not an AdmissionReview") +
                    "; send what the API server sends\n"};
  }
  const Json& request = At(*review, "request");
  const Json& pod = At(request, "object");
  const Outcome outcome =
      TextAt(request, "operation") == "CREATE" && IsWellFormed(pod) ? decide(pod) : Outcome{};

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
