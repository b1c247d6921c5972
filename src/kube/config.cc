#include "kube/config.h"

#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "base/url.h"
#include "kube/kubeconfig.h"

namespace gpuslice::kube {
namespace {

std::optional<Config> InClusterConfig() {
  const std::string host = Environment("KUBERNETES_SERVICE_HOST");
  const std::string port = Environment("KUBERNETES_SERVICE_PORT");
  if (host.empty() || port.empty()) return std::nullopt;
  const std::string account = "/var/run/secrets/kubernetes.io/serviceaccount/";
  return Config{.server = "https://" + HostInUrl(host) + ":" + port,
                .authority = {.path = account + "ca.crt"},
                .token_file = account + "token"};
}

bool IsMissing(const std::string& path) {
  std::error_code error;
  return std::filesystem::status(path, error).type() == std::filesystem::file_type::not_found;
}

}  // namespace

ConfigSources DaemonSources(std::string file) {
  return {.file = std::move(file), .file_list = Environment("KUBECONFIG")};
}

ConfigSources KubectlSources(std::string file, std::string context) {
  ConfigSources sources = DaemonSources(std::move(file));
  if (sources.file_list.empty()) sources.file_list = Environment("HOME") + "/.kube/config";
  sources.context = std::move(context);
  return sources;
}

Result<Config> LoadConfig(const ConfigSources& sources) {
  if (!sources.file.empty()) return ReadKubeconfigs({sources.file}, sources.context);
  std::vector<std::string> files = Split(sources.file_list, ':');
  std::erase_if(files, IsMissing);
  if (!files.empty()) return ReadKubeconfigs(files, sources.context);
  // gpushare's manifest sets KUBECONFIG to a file that it does not mount.
  if (auto config = InClusterConfig(); config && sources.context.empty()) return std::move(*config);
  return InvalidError(
      (sources.file_list.empty() ? "KUBECONFIG is not set" : "no kubeconfig at " + sources.file_list) +
          (InClusterConfig() ? ", and --context needs one" : ", and this is not a pod"),
      "set KUBECONFIG or --kubeconfig to your cluster's kubeconfig");
}

}  // namespace gpuslice::kube
