#include "diagnose/state/install.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/yaml.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {

std::int64_t Workload::ReadyPods() const {
  return IntegerOf(At(object, "status", kind == "daemonset" ? "numberReady" : "readyReplicas")).value_or(0);
}

std::string Workload::Title() const { return kind + " " + NameOf(object); }

std::string Workload::Upgrade() const {
  return fmt::format("helm upgrade {} CHART -n {} --reuse-values",
                     ShellWord(TextAt(object, "metadata", "labels", "app.kubernetes.io/instance")),
                     ShellWord(TextAt(object, "metadata", "namespace")));
}

std::optional<std::vector<Workload>> ReadWorkloads(Reader& reader) {
  std::vector<Workload> workloads;
  for (const std::string kind : {"daemonset", "deployment"}) {
    auto objects =
        reader.ListWhole({.resource = kind + "s", .label_selector = kOwnSelector, .group = "apps/v1"},
                         "the chart's workloads are not checked");
    if (!objects) return std::nullopt;
    for (Json& object : *objects)
      workloads.push_back({.component = ComponentOf(object), .kind = kind, .object = std::move(object)});
  }
  return workloads;
}

std::optional<std::vector<Json>> ReadWebhooks(Reader& reader, const std::string& loss) {
  auto configurations = reader.ListWhole(
      {.resource = "mutatingwebhookconfigurations", .group = "admissionregistration.k8s.io/v1"}, loss);
  if (!configurations) return std::nullopt;
  std::vector<Json> ours;
  for (const Json& configuration : *configurations) {
    for (const Json& hook : ItemsOf(At(configuration, "webhooks"))) {
      if (TextAt(hook, "name") == "gpu-pods.gpuslice.io")
        ours.push_back({{"metadata", At(configuration, "metadata")}, {"hook", hook}});
    }
  }
  return ours;
}

std::optional<Json> ConfigurationOf(Reader& reader, const Workload& scheduler) {
  if (scheduler.kind != "deployment") return std::nullopt;
  const auto maps = reader.ListWhole(
      {.resource = "configmaps",
       .field_selector = kube::FieldIs("metadata.name", TextAt(scheduler.object, "metadata", "name")),
       .ns = TextAt(scheduler.object, "metadata", "namespace")},
      "the scheduler's configuration is not checked");
  if (!maps) return std::nullopt;
  return maps->empty() ? Json() : ParseYaml(TextAt(maps->front(), "data", "config.yaml")).value_or(nullptr);
}

const Json& ExtenderEntryIn(const Json& configuration) {
  static const Json kNone;
  for (const Json& entry : ItemsOf(At(configuration, "extenders"))) {
    if (TextAt(entry, "urlPrefix").ends_with("/gpushare-scheduler") && TextAt(entry, "bindVerb") == "bind")
      return entry;
  }
  return kNone;
}

}  // namespace gpuslice::diagnose
