#include "agent/deviceplugin/health_gate.h"

#include <fmt/format.h>

#include "agent/deviceplugin/kubelet.h"
#include "agent/deviceplugin/offers.h"

namespace gpuslice::agent {

using namespace std::chrono_literals;

ResourceHealthFeatureGate::ResourceHealthFeatureGate(kube::Config config, std::string device_plugin_folder,
                                                     const Node& node, const Node& recorded)
    : config_(std::move(config)), folder_(std::move(device_plugin_folder)) {
  const std::set<std::string> affected = TooManyForPodStatus(node);
  matters_ = !affected.empty();
  if (!matters_) return;
  const std::set<std::string> registered = ReadCheckpoint(folder_).value_or(Checkpoint{}).registered;
  kubelet_has_no_such_devices_ =
      std::ranges::none_of(affected, [&](const std::string& name) { return registered.contains(name); });
  was_on_ = std::ranges::includes(recorded.status_only, affected);
}

bool ResourceHealthFeatureGate::IsOn(const std::optional<FileIdentity>& kubelet,
                                     const std::optional<SeenNode>& seen) {
  if (!matters_) return false;
  if (!seen) return answered_by_ ? was_on_ : kubelet_has_no_such_devices_;
  const std::int64_t minor = seen->KubeletMinor().value_or(0);
  if (minor < 31) return false;
  const bool is_on_by_default = minor >= 36;
  if (kubelet != answered_by_ && Clock::now() >= next_try_ && SocketAnswers(KubeletSocketIn(folder_))) {
    const Result<bool> answer = Ask(seen->kubelet_url, is_on_by_default);
    was_on_ = answer.value_or(was_on_);
    answered_by_ = answer ? kubelet : std::nullopt;
    if (answer) {
      trouble_.Clear();
    } else {
      trouble_.Report(
          fmt::format("cannot read the kubelet's metrics, so taking its gate ResourceHealthStatus to be {}; "
                      "let the agent get nodes/metrics and reach its node's kubelet: {}",
                      was_on_ || is_on_by_default ? "on" : "off", answer.error().Text()));
      next_try_ = Clock::now() + 30s;
    }
  }
  return was_on_ || (!answered_by_ && is_on_by_default);
}

Result<bool> ResourceHealthFeatureGate::Ask(const std::string& url, bool if_not_listed) const {
  if (url.empty()) return FailedError("the node shows no InternalIP or no kubelet port");
  kube::Config config = config_;
  config.server = url;
  config.tls_server_name = config.proxy = "";
  config.is_direct = true;
  config.insecure = true;  // Most kubelets sign their own certificate, and the call never leaves the node.
  std::optional<bool> is_on;
  const auto read = [&](std::string_view line) {
    if (line.starts_with(R"(kubernetes_feature_enabled{name="ResourceHealthStatus")"))
      is_on = line.ends_with(" 1");
    return !is_on.has_value();
  };
  kube::Client client(std::make_shared<kube::Login>(std::move(config)));
  const kube::Reply reply = client.Do({.path = "/metrics", .timeout = 3s, .on_line = read});
  if (reply) return is_on.value_or(if_not_listed);
  return UnavailableError(reply.error().status == 0 ? "no answer at " + url : kube::Describe(reply.error()));
}

}  // namespace gpuslice::agent
