#include "webhook/certificate_keeper.h"

#include <absl/strings/escaping.h>

#include "base/log.h"
#include "base/url.h"
#include "kube/api.h"

namespace gpuslice::webhook {
namespace {

constexpr Duration kTimeout = std::chrono::seconds(10);

std::string Decoded(const Json& secret, std::string_view key) {
  std::string text;
  return absl::Base64Unescape(TextOf(At(secret, "data", key)), &text) ? text : "";
}

// The name by which the API server calls a webhook.
std::string HostOf(const Json& client_config) {
  if (const Json& service = At(client_config, "service"); service.is_object()) {
    return TextAt(service, "name") + "." + TextAt(service, "namespace") + ".svc";
  }
  return HostOfUrl(TextOf(At(client_config, "url")));
}

}  // namespace

Result<std::optional<KeyPair>> CertificateKeeper::Tick() {
  // In this order, a bundle that is written from an outdated Secret meets a conflict.
  const std::string configuration_path = kube::MutatingWebhooksPath(name_);
  const Result<Json> configuration = Read(configuration_path);
  if (!configuration) return std::unexpected(configuration.error());
  const std::string secret_path = kube::SecretPath(ns_, name_);
  const Result<Json> secret = Read(secret_path);
  if (!secret) return std::unexpected(secret.error());
  const std::span<const Json> hooks = ItemsOf(At(*configuration, "webhooks"));
  if (hooks.empty()) {
    return FailedError("MutatingWebhookConfiguration " + name_ + " has no webhook",
                       "install the chart again");
  }

  const std::string host = HostOf(At(hooks.front(), "clientConfig"));
  KeyPair pair{.certificate = Decoded(*secret, "tls.crt"), .key = Decoded(*secret, "tls.key")};
  if (!WillServe(pair, host, lifetime_ / 3)) {
    const Result<KeyPair> made = MakeSelfSigned(host, lifetime_);
    if (!made) return std::unexpected(made.error());
    log::Info("making a new certificate for " + host);
    const std::string previous = WillServe(pair, host, {}) ? pair.certificate : "";
    return Change(secret_path, *secret,
                  {{"data", JsonObject{{"tls.crt", absl::Base64Escape(made->certificate)},
                                       {"tls.key", absl::Base64Escape(made->key)},
                                       {"previous.crt", absl::Base64Escape(previous)}}}});
  }

  const std::string bundle = absl::Base64Escape(pair.certificate + Decoded(*secret, "previous.crt"));
  if (std::ranges::all_of(
          hooks, [&](const Json& hook) { return TextAt(hook, "clientConfig", "caBundle") == bundle; }))
    return pair;
  JsonArray trusting(hooks.begin(), hooks.end());
  for (Json& hook : trusting) hook.set_at_pointer("/clientConfig/caBundle", bundle);
  log::Info("setting the caBundle of " + name_);
  return Change(configuration_path, *configuration, {{"webhooks", trusting}});
}

Result<Json> CertificateKeeper::Read(const std::string& path) {
  return client_.Do({.path = path, .timeout = kTimeout})
      .transform_error([](const kube::Failure& failure) {
        return kube::ErrorOf(failure).Within(
            "", failure.status == 404 ? "create it, or upgrade the chart's release" : "");
      })
      .and_then(ParseJson);
}

Result<std::optional<KeyPair>> CertificateKeeper::Change(const std::string& path, const Json& object,
                                                         JsonObject patch) {
  patch["metadata"] = JsonObject{{"resourceVersion", At(object, "metadata", "resourceVersion")}};
  const kube::Reply reply =
      client_.Do({.method = "PATCH", .path = path, .body = ToText(patch), .timeout = kTimeout});
  if (!reply && reply.error().status != 409) return std::unexpected(kube::ErrorOf(reply.error()));
  return std::nullopt;
}

}  // namespace gpuslice::webhook
