#pragma once

#include "api/fields/node_rules.h"
#include "diagnose/state/reader.h"

// What the chart has put in the cluster. Programs that were started by hand leave none of it.
namespace gpuslice::diagnose {

struct Workload {
  std::string component;
  std::string kind;  // "deployment" or "daemonset".
  Json object;

  [[nodiscard]] const Json& PodSpec() const { return At(object, "spec", "template", "spec"); }
  [[nodiscard]] std::int64_t ReadyPods() const;
  [[nodiscard]] std::string Title() const;  // KIND NAMESPACE/NAME.
  // False for manifests that were rendered and then applied, as by kubectl or Argo CD.
  [[nodiscard]] bool HasRelease() const;
  // How to install its chart again, with these options of Helm's.
  [[nodiscard]] std::string Upgrade(const std::string& options = "") const;
  // Those that its image has, by the chart's image.architectures. Empty if it does not say.
  [[nodiscard]] std::vector<std::string> Architectures() const;
  // Why the node cannot run its image, if that is so.
  [[nodiscard]] Flaw FlawOfArchitecture(const NodeTraits& node) const;
};

// As Workload::Upgrade, for one of the chart's pods, which does not show whether there is a release.
std::string UpgradeOfPod(const Json& pod, const std::string& options);

// None if they cannot be read, here and below.
std::optional<std::vector<Workload>> ReadWorkloads(Reader& reader);

// The MutatingWebhookConfigurations that send us GPU pods, each as its "metadata" and that "hook".
std::optional<std::vector<Json>> ReadWebhooks(Reader& reader, const std::string& loss);

// The namespaces whose pods such a hook does not see.
std::vector<std::string> NamespacesSkippedBy(const Json& hook);

// Of the chart's own kube-scheduler; null if its ConfigMap is gone. None for drop-in too.
std::optional<Json> ConfigurationOf(Reader& reader, const Workload& scheduler);

// Its entry for our extender, or null.
const Json& ExtenderEntryIn(const Json& configuration);

}  // namespace gpuslice::diagnose
