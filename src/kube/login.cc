#include "kube/login.h"

#include <absl/strings/escaping.h>
#include <absl/time/time.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "kube/subprocess.h"

namespace gpuslice::kube {
namespace {

using namespace std::chrono_literals;

Result<std::string> Bearer(std::string_view token) {
  if (token.empty()) return "";
  if (Printable(token) != token) {
    return FailedError("the token has a line break or a control character in it", "keep it on one line");
  }
  return "Bearer " + std::string(token);
}

std::string ExecInfo(const Config& config, const ExecPlugin& plugin, bool interactive) {
  JsonObject spec = {{"interactive", interactive}};
  if (plugin.wants_cluster_info) {
    JsonObject cluster = {{"server", config.server}};
    const std::string authority = config.authority.path.empty()
                                      ? config.authority.text
                                      : ReadFile(config.authority.path, 16).value_or("");
    if (!authority.empty()) cluster["certificate-authority-data"] = absl::Base64Escape(authority);
    if (!config.tls_server_name.empty()) cluster["tls-server-name"] = config.tls_server_name;
    if (!config.proxy.empty()) cluster["proxy-url"] = config.proxy;
    if (config.insecure) cluster["insecure-skip-tls-verify"] = true;
    spec["cluster"] = cluster;
  }
  return ToText(JsonObject{{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}, {"spec", spec}});
}

Result<Json> RunPlugin(const Config& config, const ExecPlugin& plugin, const std::stop_token& stop) {
  const bool interactive = plugin.may_be_interactive && isatty(STDIN_FILENO) != 0;
  Subprocess process{.command = {plugin.command},
                     .variables = plugin.variables,
                     .inherits_stdin = interactive,
                     .timeout = interactive ? 5min : 1min};
  process.command.append_range(plugin.arguments);
  process.variables.emplace_back("KUBERNETES_EXEC_INFO", ExecInfo(config, plugin, interactive));
  return RunForOutput(process, stop).and_then([](const std::string& output) -> Result<Json> {
    Json status = At(ToUtf8(output).and_then(ParseJson).value_or(nullptr), "status");
    if (TextAt(status, "token").empty() && TextAt(status, "clientKeyData").empty()) {
      return FailedError("printed no ExecCredential with a token or a certificate");
    }
    return status;
  });
}

std::chrono::system_clock::time_point ExpiryOf(const Json& status) {
  absl::Time expiry = absl::InfiniteFuture();
  if (!absl::ParseTime(absl::RFC3339_full, TextAt(status, "expirationTimestamp"), &expiry, nullptr)) {
    return std::chrono::system_clock::time_point::max();
  }
  return absl::ToChronoTime(expiry);
}

}  // namespace

std::optional<Result<Credentials>> Login::AtHand() {
  std::string token = config_.token;
  if (!config_.token_file.empty()) {
    const auto content = ReadTextFile(config_.token_file, 1);
    if (!content && token.empty()) {
      return FailedError(content.error().cause,
                         "check the kubeconfig's tokenFile, or the pod's service account");
    }
    if (content) token = Trim(*content);
  }
  if (token.empty() && config_.exec) {
    const std::scoped_lock lock(mutex_);
    if (!from_plugin_ || std::chrono::system_clock::now() >= expiry_) return std::nullopt;
    return *from_plugin_;
  }
  return Bearer(token).transform([&](std::string authorization) {
    if (authorization.empty() && !config_.basic_auth.empty()) {
      authorization = "Basic " + absl::Base64Escape(config_.basic_auth);
    }
    return Credentials{
        .authorization = std::move(authorization), .certificate = config_.certificate, .key = config_.key};
  });
}

Result<Credentials> Login::Current(const std::stop_token& stop) {
  const std::scoped_lock lock(one_run_at_a_time_);
  if (auto credentials = AtHand()) return std::move(*credentials);
  return FromPlugin(config_.exec.value_or(ExecPlugin()), stop);
}

void Login::Refused(const Credentials& credentials) {
  const std::scoped_lock lock(mutex_);
  // Of many calls that were refused together, only the first has the plugin run again.
  if (from_plugin_ && from_plugin_->authorization == credentials.authorization &&
      from_plugin_->certificate.text == credentials.certificate.text) {
    from_plugin_.reset();
  }
}

Result<Credentials> Login::FromPlugin(const ExecPlugin& plugin, const std::stop_token& stop) {
  const auto status = RunPlugin(config_, plugin, stop);
  if (!status) {
    return FailedError("the kubeconfig's login program " + plugin.command + " " + status.error().cause,
                       (plugin.install_hint.empty() ? "check that it runs by hand" : plugin.install_hint));
  }
  const auto authorization = Bearer(Trim(TextOf(At(*status, "token"))));
  if (!authorization) return std::unexpected(authorization.error());
  Credentials credentials{
      .authorization = *authorization, .certificate = config_.certificate, .key = config_.key};
  if (const std::string key = TextAt(*status, "clientKeyData"); !key.empty()) {
    credentials.certificate = {.text = TextAt(*status, "clientCertificateData")};
    credentials.key = {.text = key};
  }
  const std::scoped_lock lock(mutex_);
  expiry_ = ExpiryOf(*status);
  from_plugin_ = credentials;
  return credentials;
}

}  // namespace gpuslice::kube
