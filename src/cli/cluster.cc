#include "cli/cluster.h"

#include <absl/time/time.h>
#include <fmt/format.h>

#include "api/fields/fields.h"
#include "base/text.h"
#include "cluster/ledger_sources.h"

namespace gpuslice::cli {
namespace {

// As kubectl reads it: a bare number is seconds. None for 0, which leaves each call its own timeout.
Result<std::optional<Duration>> ParseRequestTimeout(const std::string& text) {
  const std::string trimmed(Trim(text));
  absl::Duration timeout;
  if (!absl::ParseDuration(ParseInteger(trimmed) ? trimmed + "s" : trimmed, &timeout) ||
      timeout < absl::ZeroDuration())
    return InvalidError(fmt::format(R"(--request-timeout takes a time such as 5s or 2m, not "{}")", text));
  if (timeout == absl::ZeroDuration()) return std::nullopt;
  return absl::ToChronoMilliseconds(std::clamp(timeout, absl::Milliseconds(1), absl::Hours(24 * 365)));
}

}  // namespace

void AddClusterFlags(Flags& flags, ClusterChoice& choice) {
  flags.Text("--kubeconfig", choice.kubeconfig,
             "Kubeconfig file. Default: those in KUBECONFIG, else ~/.kube/config.");
  flags.Text("--context", choice.context, "The kubeconfig's context to use.");
  flags.Text("--as", choice.as_user, "A user to act as.");
  flags.Repeated("--as-group", choice.as_groups,
                 "A group of the user of --as. It can be given several times.");
  flags.Text("--request-timeout", choice.request_timeout,
             "How long to wait for each request, such as 5s. 0 means up to 30s.");
}

void AddNamespaceFlags(Flags& flags, ClusterChoice& choice) {
  flags.Text("-n,--namespace", choice.ns, "The namespace. Default: the context's, but status shows all.");
  flags.Switch("-A,--all-namespaces", choice.all_namespaces, "Look in every namespace.");
}

Result<Connection> Connect(const ClusterChoice& choice) {
  const auto timeout = ParseRequestTimeout(choice.request_timeout);
  if (!timeout) return std::unexpected(timeout.error());
  if (!choice.as_groups.empty() && choice.as_user.empty())
    return InvalidError("--as-group needs a user to act as", "add --as");
  return kube::LoadConfig(kube::KubectlSources(choice.kubeconfig, choice.context))
      .transform([&](kube::Config config) {
        if (!choice.as_user.empty())
          config.impersonation = {"Impersonate-User: " + Printable(choice.as_user)};
        for (const std::string& group : choice.as_groups)
          config.impersonation.push_back("Impersonate-Group: " + Printable(group));
        config.request_timeout = *timeout;
        return Connection{.client = std::make_unique<kube::Client>(std::make_shared<kube::Login>(config)),
                          .home = FirstOf({choice.ns, config.ns}),
                          .all_contexts = config.all_contexts};
      });
}

Result<Ledger> ReadLedger(const ClusterChoice& choice, const std::string& only_node) {
  const auto connected = Connect(choice);
  if (!connected) return std::unexpected(connected.error());
  kube::Client& client = *connected->client;

  Ledger ledger;
  cluster::LedgerSource nodes = cluster::NodeSource(cluster::Unguarded(ledger));
  cluster::LedgerSource pods = cluster::PodSource(cluster::Unguarded(ledger));
  if (!only_node.empty()) {
    nodes.collection = kube::OneNode(only_node);
    pods.collection = kube::PodsOnNode(only_node);
  }
  if (const auto loaded = cluster::Load(client, nodes, kPageTimeout); !loaded)
    return std::unexpected(kube::ErrorOf(loaded.error()));
  if (!only_node.empty() && ledger.NodeCount() == 0) return NotFoundError(NoSuchNode(only_node));
  const auto load_claims = [&] { return cluster::LoadClaimsIfNamed(client, ledger, kPageTimeout); };
  if (const auto loaded = cluster::Load(client, pods, kPageTimeout).and_then(load_claims); !loaded)
    return std::unexpected(kube::ErrorOf(loaded.error()));
  return ledger;
}

}  // namespace gpuslice::cli
