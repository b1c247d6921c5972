#include "diagnose/state/install.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/yaml.h"
#include "diagnose/state/own_objects.h"

namespace gpuslice::diagnose {
namespace {

std::string HelmUpgrade(const Json& object, const std::string& options) {
  return fmt::format("helm upgrade {} CHART -n {} --reuse-values{}",
                     ShellWord(TextAt(object, "metadata", "labels", "app.kubernetes.io/instance")),
                     ShellWord(TextAt(object, "metadata", "namespace")),
                     options.empty() ? "" : " " + options);
}

}  // namespace

std::int64_t Workload::ReadyPods() const {
  return IntegerOf(At(object, "status", kind == "daemonset" ? "numberReady" : "readyReplicas")).value_or(0);
}

std::string Workload::Title() const { return kind + " " + NameOf(object); }

bool Workload::HasRelease() const { return AnnotationOf(object, "meta.helm.sh/release-name").has_value(); }

std::string Workload::Upgrade(const std::string& options) const {
  if (HasRelease()) return HelmUpgrade(object, options);
  return fmt::format("render and apply the chart again (there is no Helm release), with your values{}",
                     options.empty() ? "" : " and " + options);
}

std::vector<std::string> Workload::Architectures() const {
  const std::span<const Json> terms =
      ItemsOf(At(PodSpec(), "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution",
                 "nodeSelectorTerms"));
  std::vector<std::string> architectures;
  if (terms.empty()) return architectures;
  // The chart ends each term with them.
  const std::span<const Json> rules = ItemsOf(At(terms.front(), "matchExpressions"));
  if (rules.empty() || TextAt(rules.back(), "key") != kArchitectureLabel ||
      TextAt(rules.back(), "operator") != "In")
    return architectures;
  for (const Json& value : ItemsOf(At(rules.back(), "values"))) architectures.emplace_back(TextOf(value));
  return architectures;
}

Flaw Workload::FlawOfArchitecture(const NodeTraits& node) const {
  std::vector<std::string> architectures = Architectures();
  const std::string nodes(node.labels.Find(kArchitectureLabel).value_or(""));
  if (architectures.empty() || nodes.empty() || std::ranges::contains(architectures, nodes)) return {};
  const std::string cause =
      fmt::format("the image is for {}, and {} is {}", Join(architectures, " and "), node.name, nodes);
  architectures.push_back(nodes);
  return Flaw(
      cause,
      fmt::format("push an image that has {} too, then {}", nodes,
                  Upgrade("--set " + ShellWord("image.architectures={" + Join(architectures, ",") + "}"))));
}

std::string UpgradeOfPod(const Json& pod, const std::string& options) {
  return HelmUpgrade(pod, options) + " (with no Helm release, render the chart again with that option)";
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

std::vector<std::string> NamespacesSkippedBy(const Json& hook) {
  std::vector<std::string> names;
  for (const Json& rule : ItemsOf(At(hook, "namespaceSelector", "matchExpressions"))) {
    if (TextAt(rule, "key") != "kubernetes.io/metadata.name" || TextAt(rule, "operator") != "NotIn") continue;
    for (const Json& name : ItemsOf(At(rule, "values"))) names.emplace_back(TextOf(name));
  }
  return names;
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
