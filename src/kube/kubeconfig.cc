#include "kube/kubeconfig.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/encoding.h"
#include "base/files.h"
#include "base/text.h"
#include "base/url.h"
#include "base/yaml.h"

namespace gpuslice::kube {
namespace {

std::string Text(const Json& object, std::string_view key) {
  return std::string(Trim(TextOf(AtAnyCase(object, key))));
}

bool IsTrue(const Json& object, std::string_view key) {
  if (const bool* value = AtAnyCase(object, key).if_bool()) return *value;
  const std::string text = Text(object, key);
  return EqualsIgnoreCase(text, "true") || EqualsIgnoreCase(text, "yes") || EqualsIgnoreCase(text, "on");
}

// One cluster, user or context.
struct Entry {
  Json fields;
  std::string file;
};

using Entries = std::map<std::string, Entry>;

struct Merged {
  std::string current_context;
  Entries clusters;
  Entries users;
  Entries contexts;
};

std::string Resolve(const Entry& entry, const std::string& path) {
  if (path.empty()) return "";
  return (std::filesystem::absolute(entry.file).parent_path() / path).string();
}

void AddEntries(const Json& document, const std::string& kind, const std::string& file, Entries& entries) {
  for (const Json& item : ItemsOf(AtAnyCase(document, kind + "s"))) {
    entries.try_emplace(Text(item, "name"), Entry{.fields = AtAnyCase(item, kind), .file = file});
  }
}

Result<> Merge(const std::string& file, Merged& merged) {
  const auto text = ReadTextFile(file, 16);
  if (!text) return InvalidError(text.error().cause, "check KUBECONFIG or --kubeconfig");
  const auto document = ParseYaml(*text);
  if (!document) {
    return InvalidError(fmt::format("cannot read {} as YAML ({})", file, document.error().cause),
                        "mend that line, and use only plain spaces to indent");
  }
  if (!document->is_object() && !document->is_null()) {
    return InvalidError(file +
                        " is not a kubeconfig: it has no clusters, users or contexts at its top level");
  }
  if (merged.current_context.empty()) merged.current_context = Text(*document, "current-context");
  AddEntries(*document, "cluster", file, merged.clusters);
  AddEntries(*document, "user", file, merged.users);
  AddEntries(*document, "context", file, merged.contexts);
  return {};
}

std::string Choices(const Entries& entries) {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries) names.push_back(name);
  return names.empty() ? "none is defined" : "choose from " + Shorten(Join(names, ", "), 400);
}

Result<Entry> Find(const Entries& entries, std::string_view kind, const std::string& name) {
  if (const auto found = entries.find(name); found != entries.end()) return found->second;
  return InvalidError(fmt::format("the kubeconfig has no {} \"{}\"", kind, name), Choices(entries));
}

Result<> ReadPem(const Entry& entry, const std::string& key, Pem& pem) {
  if (const std::string data = Text(entry.fields, key + "-data"); !data.empty()) {
    if (absl::Base64Unescape(data, &pem.text)) return {};
    return InvalidError(fmt::format("{}-data in {} is not base64", key, entry.file), "copy it again, whole");
  }
  pem.path = Resolve(entry, Text(entry.fields, key));
  if (pem.path.empty()) return {};
  if (const auto content = ReadFile(pem.path, 16); !content) {
    return InvalidError(content.error().cause, fmt::format("mend {} in {}", key, entry.file));
  }
  return {};
}

ExecPlugin ReadExec(const Entry& user, const Json& exec) {
  ExecPlugin plugin{.api_version = Text(exec, "apiVersion"),
                    .command = Text(exec, "command"),
                    .install_hint = Text(exec, "installHint"),
                    .wants_cluster_info = IsTrue(exec, "provideClusterInfo"),
                    .may_be_interactive = Text(exec, "interactiveMode") != "Never"};
  if (plugin.command.contains('/')) plugin.command = Resolve(user, plugin.command);
  for (const Json& argument : ItemsOf(AtAnyCase(exec, "args"))) {
    plugin.arguments.emplace_back(TextOf(argument));
  }
  for (const Json& variable : ItemsOf(AtAnyCase(exec, "env"))) {
    plugin.variables.emplace_back(Text(variable, "name"), TextOf(AtAnyCase(variable, "value")));
  }
  return plugin;
}

std::vector<std::string> ReadImpersonation(const Json& user) {
  std::vector<std::string> headers;
  const auto add = [&](const std::string& name, std::string_view value) {
    if (!value.empty()) headers.push_back("Impersonate-" + name + ": " + Printable(value));
  };
  add("User", Text(user, "as"));
  add("Uid", Text(user, "as-uid"));
  for (const Json& group : ItemsOf(AtAnyCase(user, "as-groups"))) add("Group", TextOf(group));
  for (const auto& extra : MembersOf(AtAnyCase(user, "as-user-extra"))) {
    for (const Json& value : ItemsOf(extra.value())) add("Extra-" + UrlEncode(extra.key()), TextOf(value));
  }
  return headers;
}

Result<> ReadUser(const Entry& user, Config& config) {
  config.token = Text(user.fields, "token");
  config.token_file = Resolve(user, Text(user.fields, "tokenFile"));
  if (const std::string name = Text(user.fields, "username"); !name.empty()) {
    config.basic_auth = name + ":" + Text(user.fields, "password");
  }
  config.impersonation = ReadImpersonation(user.fields);
  if (const Json& exec = AtAnyCase(user.fields, "exec"); exec.is_object()) {
    config.exec = ReadExec(user, exec);
    if (config.exec->command.empty()) {
      return InvalidError("the exec entry in " + user.file + " has no command", "add it");
    }
  }
  if (const Json& provider = AtAnyCase(user.fields, "auth-provider"); provider.is_object()) {
    // kubectl renews an OIDC provider's token in the file itself.
    config.token = Text(AtAnyCase(provider, "config"), "id-token");
    if (config.token.empty()) {
      return InvalidError(
          fmt::format("the auth-provider \"{}\" in {} has no id-token", Text(provider, "name"), user.file),
          "run any kubectl command to log in, or switch to an exec plugin such as kubelogin or "
          "gke-gcloud-auth-plugin");
    }
  }
  return ReadPem(user, "client-certificate", config.certificate).and_then([&] {
    return ReadPem(user, "client-key", config.key);
  });
}

Result<> ReadCluster(const Entry& cluster, Config& config) {
  config.server = Text(cluster.fields, "server");
  if (config.server.empty()) {
    return InvalidError("the cluster in " + cluster.file + " has no server", "add its URL");
  }
  if (!config.server.contains("://")) config.server = "https://" + config.server;
  while (config.server.ends_with('/')) config.server.pop_back();
  config.tls_server_name = Text(cluster.fields, "tls-server-name");
  config.proxy = Text(cluster.fields, "proxy-url");
  config.insecure = IsTrue(cluster.fields, "insecure-skip-tls-verify");
  return ReadPem(cluster, "certificate-authority", config.authority);
}

}  // namespace

Result<Config> ReadKubeconfigs(const std::vector<std::string>& files, const std::string& context) {
  Merged merged;
  for (const std::string& file : files) {
    if (const auto added = Merge(file, merged); !added) return std::unexpected(added.error());
  }
  const std::string name = context.empty() ? merged.current_context : context;
  if (name.empty()) {
    return InvalidError(
        fmt::format("{} sets no current-context", Join(files, ":")),
        fmt::format("set one with kubectl config use-context ({})", Choices(merged.contexts)));
  }
  const auto chosen = Find(merged.contexts, "context", name);
  if (!chosen) return std::unexpected(chosen.error());

  Config config;
  for (const auto& [each, entry] : merged.contexts) config.all_contexts.push_back(each);
  if (const std::string ns = Text(chosen->fields, "namespace"); !ns.empty()) config.ns = ns;
  auto read =
      Find(merged.clusters, "cluster", Text(chosen->fields, "cluster")).and_then([&](const Entry& cluster) {
        return ReadCluster(cluster, config);
      });
  if (const std::string user = Text(chosen->fields, "user"); read && !user.empty()) {
    read = Find(merged.users, "user", user).and_then([&](const Entry& entry) {
      return ReadUser(entry, config);
    });
  }
  if (!read) return std::unexpected(read.error());
  return config;
}

}  // namespace gpuslice::kube
