#pragma once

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
  // The start of the command that changes its release's values.
  [[nodiscard]] std::string Upgrade() const;
};

// None if they cannot be read, here and below.
std::optional<std::vector<Workload>> ReadWorkloads(Reader& reader);

// The MutatingWebhookConfigurations that send us GPU pods, each as its "metadata" and that "hook".
std::optional<std::vector<Json>> ReadWebhooks(Reader& reader, const std::string& loss);

// Of the chart's own kube-scheduler; null if its ConfigMap is gone. None for drop-in too.
std::optional<Json> ConfigurationOf(Reader& reader, const Workload& scheduler);

// Its entry for our extender, or null.
const Json& ExtenderEntryIn(const Json& configuration);

}  // namespace gpuslice::diagnose
