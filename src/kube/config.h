#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/result.h"

namespace gpuslice::kube {

// PEM text, or the path of a file that holds it. A file is read again for each connection, so it can rotate.
struct Pem {
  std::string text;
  std::string path;
};

// A program that prints an ExecCredential, as EKS, GKE and OIDC logins have.
struct ExecPlugin {
  std::string api_version;
  std::string command;
  std::vector<std::string> arguments;
  std::vector<std::pair<std::string, std::string>> variables;
  std::string install_hint;
  bool wants_cluster_info = false;
  bool may_be_interactive = true;
};

// How to reach one API server, and as whom.
struct Config {
  std::string server;                   // With its scheme, and no trailing slash.
  std::string peer = "the API server";  // What messages call it.
  std::string tls_server_name;
  std::string proxy;       // Empty: the environment decides.
  bool is_direct = false;  // The environment's proxy is not used.
  Pem authority;
  bool insecure = false;

  Pem certificate;
  Pem key;
  std::string token;
  std::string token_file;
  std::string basic_auth;  // "user:password".
  std::optional<ExecPlugin> exec;
  std::vector<std::string> impersonation;  // Header lines.
  // It replaces the timeout of each call, but does not lengthen one of under 10 s, whose answer is optional.
  std::optional<Duration> request_timeout;

  std::string ns = "default";  // The context's namespace.
  std::vector<std::string> all_contexts;
};

struct ConfigSources {
  std::string file;       // --kubeconfig: this file alone, which must exist.
  std::string file_list;  // KUBECONFIG: files that are merged as kubectl does. Missing ones are passed over.
  std::string context;    // Empty: the current one.
};

// Where a daemon looks: --kubeconfig, else KUBECONFIG.
ConfigSources DaemonSources(std::string file);

// Where kubectl looks: --kubeconfig, else KUBECONFIG, else ~/.kube/config.
ConfigSources KubectlSources(std::string file, std::string context);

// When the sources name no file that exists, uses the service account of the pod that it runs in.
Result<Config> LoadConfig(const ConfigSources& sources);

}  // namespace gpuslice::kube
